"""Seeds for the targets that read text. The others make theirs in C, with baton's encoders."""
import datetime
import re

import gnss_sky as sky
from harness import ROOT


def blocks(document, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / document).read_text(), re.S)


def array(line):
    words = line.split()
    return f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)


def resp():
    talks = [
        "LOCK x TTL 100 ID i ATLEAST 150 VALUE v HOST h PID 1 LABEL l\nRENEW x 1 TTL 200\n"
        "CHECK x 1\fLOCK x WAIT FOREVER ID j\fHOLDERS x UNLESS 1 WAIT 50\nLOCKS x CURSOR 0"
        "\fUNLOCK x 1\nCANCEL x j",
        "LOCK s SLOTS 2 WEIGHT 1\nLOCK r SHARED\fLOCK r WEIGHT 9 PREEMPT WAIT 80\f"
        "REVOKE s TOKEN 1\nREVOKE r\nLOCKS",
        "LOCK x OWNER a\fLOCK y OWNER b\nLOCK x OWNER b/1 WAIT 500\fLOCK y OWNER a WAIT 500",
        "HELLO 3 AUTH u p SETNAME n\nPING\nECHO e\nINFO\nSELECT 0\nCLIENT GETNAME\nCLIENT ID\n"
        "CLIENT SETINFO a b\nCOMMAND DOCS\nAUTH p\nQUIT",
        "STATUS\nNOW\nNOW SOURCES\nMEMBERS\nMEMBERS ADD b 127.0.0.1:7002\fMEMBERS REMOVE b 1",
        "TRACE 1 0 5 a:2,b:1\nLOCK 'a\\'b' VALUE \"\\x00\\n\"\nTRACE 1 0\nTRACE 1 STOP",
    ]
    for number, talk in enumerate(talks):
        inline = talk.replace("\f", "\n\f") + "\n"
        arrays = "\f".join("".join(map(array, turn.split("\n"))) for turn in talk.split("\f"))
        for choice in {0, 1, 1 + number % 4}:
            yield chr(choice) + inline
            yield chr(choice) + arrays
    yield "\0%2\r\n+token\r\n:-12\r\n$1\r\nv\r\n*3\r\n_\r\n$-1\r\n*-1\r\n-LOST gone\r\n"
    yield "\0-NOAUTH a key is needed\r\n"


def small_sky(count):
    """Just enough satellites to check a fix, so that inputs stay short."""
    epochs = sky.observe(count)
    names = [name for name in epochs[0].rows if name in epochs[-1].rows]
    names = names[:6] + names[-2:]
    for epoch in epochs:
        epoch.rows = {name: epoch.rows[name] for name in names}
    return epochs, [satellite for satellite in sky.SKY if satellite.name in names]


def rinex():
    epochs, satellites = small_sky(3)
    for version in 2.11, 3.04, 4.00:
        for seen in satellites, satellites[-1:]:
            yield sky.obs_text(epochs, version) + "\f" + sky.nav_text(version, seen)
    yield sky.compact_text(epochs) + "\f" + sky.nav_text(2.11, satellites)
    extra = sky.header(("G   10  1 C1C", "SYS / SCALE FACTOR"), ("    18", "LEAP SECONDS"),
                       (f"{'  2023     3    14':48}GPS", "TIME OF FIRST OBS"))[:-1]
    lines = sky.obs_text(epochs).splitlines()
    event = [f">{'4':>31}{len(extra):3}", *extra]
    yield "\n".join(lines[:5] + extra + lines[5:] + event) + "\n\f" + sky.nav_text(2.11, satellites)


def hatanaka():
    epochs = small_sky(6)[0]
    for version in 2.11, 3.04:
        yield sky.compact_text(epochs[:2], version)
        yield sky.compact_text(epochs, version, restart_every=4)


def nmea():
    times = [datetime.datetime(2026, 1, 1, 0, 0, second) for second in range(1, 4)]
    for talker, status, mode in ("GP", "A", "A"), ("GN", "V", "N"), ("GA", "A", "E"):
        yield re.sub(r"\*..", "*##", "".join(sky.rmc(time, talker, status, mode) for time in times))
    yield sky.sentence("GPGGA,000001,3330.0,S,15115.0,E,1,08,0.9,40.0,M,,M,,")
    yield "".join(f'{{"class":"TPV","mode":3,"status":1,"time":"{time.isoformat()}.000Z"}}\n'
                  for time in times)
    yield "".join(f'{{"class":"PPS","real_sec":{second},"real_nsec":0,"clock_sec":{second},'
                  f'"clock_nsec":0,"precision":-20}}\n' for second in (1767225601, 1767225602))


def scenario():
    for path in sorted(ROOT.glob("*/scenarios/*.txt")):
        yield re.sub(r"#.*\n", "\n", path.read_text())


def config():
    yield from blocks("configuration.md", "ini")
    yield ("[node]\nname: 'a'\njoin = [::1]:1\nlisten = 127.0.0.1\nweight = -3\nelection = ring\n"
           "mutex = voting\nfailure_timeout = 1.5s\nhttp = h:1\ntls-cert = c\ntls-key = k\n")
    yield ("ntp-keys = k\nntp-listen = h\nnts-listen = h\nntp-broadcast = 10.0.0.255:123?key=1\n"
           "max-drift = 15ppm\nlocal-stratum = 9\nclock-skew = -20us\nclock-drift = 500ppb\n"
           "steer-system-clock = no\ntime-page = p\ntime-log = l\n")
    for url in ("ntp://h?key=1&pool=2", "nts://h:1?ca=c&poll=16s", "peer://h?key=1&min-delay=1ms",
                "broadcast://224.0.1.1?key=1&interface=lo", "cristian://h?min-poll=1s&max-poll=1m",
                "nmea:/dev/x?baud=9600&offset=0.1&error=10ms", "gpsd://h"):
        yield f"ntp-keys = k\ntime-source = {url}\n"
    yield f"1 AES128 HEX:{'2b' * 16}\n2 AES256 ASCII:{'k' * 32}\n3 MD5 text\n"


def trace():
    yield ("baton-trace 1\n0.001 a:1 1 a:1 ask lock x\n0.001 a:2 2 a:2 send c request x\n"
           "0.002 c:1 3 a:2,c:1 receive a:2 request x\n0.002 c:2 4 a:2,c:2 drop b records\n"
           "0.003 a:3 3 a:3 grant 7 9900 x\n0.004 a:4 4 a:4 release 7 x\n"
           "0.005 a:5 5 a:5 answer busy a\\x00 b\nbaton-trace 1\n0.006 b:1 1 b:1 view c 2\n"
           "0.007 b:2 2 b:2 fault crashes\n0.007 b:3 3 b:3 down\n1.5 b:4 4 b:4 up\n"
           "# a comment\n1.6 b:5 5 b:5 note the trace ends\n")


MAKERS = {maker.__name__: maker for maker in (resp, rinex, hatanaka, nmea, scenario, config, trace)}
