// Does some steps of work under a lock, with ioredis. It survives the loss of a node.
//
//     npm install && node lock.js NAME STEPS
//
// BATON_SERVERS lists the nodes. Off loopback, set BATON_TLS_CA, BATON_TLS_CERT and BATON_TLS_KEY.
const { randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const Redis = require("ioredis");

const TTL_MS = 6000;
const PATIENCE_MS = 1000; // With a node that says nothing.

const { env } = process;
const servers = (env.BATON_SERVERS ?? "127.0.0.1:7420").split(",");
const tls = env.BATON_TLS_CA && {
  ca: readFileSync(env.BATON_TLS_CA),
  cert: readFileSync(env.BATON_TLS_CERT),
  key: readFileSync(env.BATON_TLS_KEY),
};

let node, trouble;

function moveOn() {
  node?.disconnect();
  servers.push(servers.shift());
  // We resend by ourselves, to know when each command left. Tokens can outgrow a JavaScript number.
  node = new Redis(servers.at(-1), {
    tls,
    commandTimeout: PATIENCE_MS,
    disconnectTimeout: 0,
    retryStrategy: null,
    stringNumbers: true,
  });
  trouble = null;
  node.on("error", (error) => (trouble = error));
}

// Tries one node after another. Returns the reply, and when its command was sent.
async function call(giveUp, ...command) {
  for (;;) {
    const sent = performance.now();
    try {
      return [await node.call(...command), sent];
    } catch (error) {
      const refused = error instanceof Redis.ReplyError && !error.message.startsWith("NOQUORUM");
      if (refused) throw error;
      if (performance.now() > giveUp) throw trouble ?? error;
    }
    moveOn();
    await sleep(50);
  }
}

// Runs work(token, keep). It must await keep() before each step, and a step must take less than
// half the TTL.
async function withLock(name, waitMs, work) {
  // With an ID, a request that is sent again keeps its place, and is not granted twice. One that
  // we give up on leaves the queue with its connection, or else runs out with its TTL.
  const request = ["LOCK", name, "TTL", TTL_MS, "WAIT", "FOREVER", "ID", randomUUID()];
  const [[token, validMs], sent] = await call(performance.now() + waitMs, ...request);
  let expires = sent + Number(validMs);

  async function keep() {
    while (expires - performance.now() < (TTL_MS * 2) / 3) {
      const [validMs, sent] = await call(expires, "RENEW", name, token).catch((error) => {
        throw new Error(`the lock was lost: ${error.message}`);
      });
      expires = sent + Number(validMs);
    }
  }

  try {
    return await work(token, keep);
  } finally {
    await call(expires, "UNLOCK", name, token).catch(() => {}); // Then it runs out by itself.
  }
}

const [name, steps] = process.argv.slice(2);
moveOn();
withLock(name, 60_000, async (token, keep) => {
  for (let step = 1; step <= steps; step++) {
    await keep();
    console.log(`step ${step} with token ${token}`);
    await sleep(100);
  }
})
  .catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  .finally(() => node.disconnect());
