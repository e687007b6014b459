"""What is done to the cluster. Each fault mends itself before it returns. One that leaves a
majority working first waits for that majority to grant a lock."""
import contextlib
import errno
import signal
import time

from harness import wait_until
from stage import PATIENCE_S


def pick(stage, count, spare_veteran=False):
    """The coordinator is among them at least half the time."""
    machines = [m for m in stage.members if not (spare_veteran and m is stage.veteran)]
    stage.random.shuffle(machines)
    if stage.random.random() < 0.5:
        coordinator = stage.veteran.status().get("coordinator")
        machines.sort(key=lambda machine: machine.name != coordinator)
    return machines[:count]


def minority(stage, spare_veteran=False):
    return pick(stage, stage.random.randint(1, (len(stage.members) - 1) // 2), spare_veteran)


def linger(stage):
    """From well within the failure timeout to beyond a lease."""
    time.sleep(0.03 * 100 ** stage.random.random())


def kill(stage):
    victims = minority(stage, spare_veteran=True)
    for machine in victims:
        machine.kill()
    stage.await_grant("after a kill")
    linger(stage)
    stage.start(*victims)


def stop(stage):
    [machine] = pick(stage, 1, spare_veteran=True)
    machine.stop()
    stage.await_grant("after a stop")
    stage.start(machine)


def kill_majority(stage, spare_veteran=True):
    victims = [m for m in stage.members if not (spare_veteran and m is stage.veteran)]
    for machine in victims:
        machine.kill()
    stage.start(*victims)


def lose_locks(stage):
    """The one survivor has missed a view, so no table is current, and a quarantine must follow."""
    stage.veteran.signal(signal.SIGSTOP)
    stage.await_grant("during a pause")
    kill_majority(stage)
    stage.veteran.signal(signal.SIGCONT)


def pause(stage):
    victims = minority(stage)
    for machine in victims:
        machine.signal(signal.SIGSTOP)
    if stage.random.random() < 0.7:
        stage.await_grant("during a pause")
    linger(stage)
    for machine in victims:
        machine.signal(signal.SIGCONT)


@contextlib.contextmanager
def deafness(deaf_to):
    for machine, others in deaf_to.items():
        machine.drop_from(*others)
    yield
    for machine in deaf_to:
        machine.drop_from()


def partition(stage):
    """A minority is deaf, mute or both."""
    few = minority(stage)
    many = [machine for machine in stage.machines if machine not in few]
    deaf, mute = dict.fromkeys(few, many), dict.fromkeys(many, few)
    with deafness(stage.random.choice([deaf, mute, deaf | mute])):
        stage.await_grant("during a partition")
        linger(stage)


def cut_at_random(stage):
    """Any links, each way by itself. That may leave no majority."""
    with deafness({machine: [other for other in stage.machines
                             if other is not machine and stage.random.random() < 0.4]
                   for machine in stage.machines}):
        linger(stage)
        linger(stage)


def await_disk(machine, full):
    def agrees():
        status = machine.status()
        return status and ("No space left" in str(status["problems"])) == full

    wait_until(agrees, f"{machine.name} to find {'no room' if full else 'room again'}", PATIENCE_S)


def fill_disk(stage):
    """Only a new view needs the disk, so some node, perhaps the same, is restarted meanwhile."""
    [machine], [restarted] = pick(stage, 1), pick(stage, 1, spare_veteran=True)
    filler = machine.data / "filler"
    try:
        filler.write_bytes(bytes(1 << 20))
    except OSError as error:
        assert error.errno == errno.ENOSPC
    restarted.kill()
    stage.start(restarted)
    await_disk(machine, full=True)
    stage.await_grant("with a full disk")
    linger(stage)
    filler.unlink()
    await_disk(machine, full=False)


def remove(stage, machine):
    """Alive, when it must stop by itself; or dead, with its disk gone."""
    if stage.random.random() < 0.5:
        stage.change_members("remove", machine.name)
        wait_until(lambda: machine.process.poll() is not None, f"{machine.name} to leave")
        machine.stop()
    else:
        machine.kill()
        (machine.data / "state").unlink()
        stage.change_members("remove", machine.name)
    stage.members.remove(machine)


def add(stage, machine):
    stage.change_members("add", f"{machine.name}={machine.address}")
    stage.members.append(machine)
    stage.joined.add(machine)
    stage.start(machine)


def change_members(stage):
    """Between three and five."""
    spares = [machine for machine in stage.machines if machine not in stage.members]
    if len(spares) > stage.random.randint(0, 1):
        add(stage, stage.random.choice(spares))
    else:
        remove(stage, *pick(stage, 1, spare_veteran=True))
    stage.await_grant("after a change of members")


FAULTS = [kill, stop, kill_majority, lose_locks, pause, partition, cut_at_random, fill_disk,
          change_members]
