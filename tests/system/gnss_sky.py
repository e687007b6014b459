"""A made-up GPS and Galileo sky, and the RINEX files that a receiver under it would write.

It shares no method with the solver: the signal's travel time is found by iteration, with the
Earth turning meanwhile, and the atmosphere is a pair of plain shells.
"""
import dataclasses
import datetime
import math
import random

LIGHT = 299792458.0
EARTH_RATE = 7.2921151467e-5
GM = {"G": 3.986005e14, "E": 3.986004418e14}
L1_HZ = 1575.42e6
SECOND_HZ = {"G": 1227.60e6, "E": 1207.14e6}
START = datetime.datetime(2023, 3, 14, 10)
WEEK, TOW = 2253, 2 * 86400 + 10 * 3600


def ecef(latitude_deg, longitude_deg, height):
    latitude, longitude = math.radians(latitude_deg), math.radians(longitude_deg)
    normal = 6378137 / math.sqrt(1 - 0.00669437999014 * math.sin(latitude) ** 2)
    return ((normal + height) * math.cos(latitude) * math.cos(longitude),
            (normal + height) * math.cos(latitude) * math.sin(longitude),
            (normal * (1 - 0.00669437999014) + height) * math.sin(latitude))


HOME = ecef(-33.5, 151.25, 40)


class Satellite:
    def __init__(self, name, node, phase):
        draw = random.Random(name).uniform
        self.name, self.system, self.node, self.m0 = name, name[0], node, phase
        self.toe = TOW
        self.sqrt_a = 5153.7 if self.system == "G" else 5440.6
        self.e, self.perigee, self.tilt = draw(0.001, 0.02), draw(-0.2, 0.2), draw(0.95, 0.98)
        self.af0, self.af1, self.delay = draw(-5e-4, 5e-4), draw(-1e-11, 1e-11), draw(-1e-8, 1e-8)
        self.cuc, self.cus, self.cic, self.cis = (draw(-5e-6, 5e-6) for _ in range(4))
        self.crc, self.crs = draw(100, 300), draw(-100, 100)
        self.delta_n, self.node_rate, self.tilt_rate, self.health = 4e-9, -8e-9, 3e-10, 0

    def state(self, t):
        """Position and clock, t seconds after START."""
        a = self.sqrt_a ** 2
        anomaly = mean = self.m0 + (math.sqrt(GM[self.system] / a ** 3) + self.delta_n) * t
        for _ in range(8):
            anomaly = mean + self.e * math.sin(anomaly)
        u = self.perigee + math.atan2(math.sqrt(1 - self.e ** 2) * math.sin(anomaly),
                                      math.cos(anomaly) - self.e)
        sin2, cos2 = math.sin(2 * u), math.cos(2 * u)
        r = a * (1 - self.e * math.cos(anomaly)) + self.crs * sin2 + self.crc * cos2
        tilt = self.tilt + self.tilt_rate * t + self.cis * sin2 + self.cic * cos2
        u += self.cus * sin2 + self.cuc * cos2
        node = self.node + (self.node_rate - EARTH_RATE) * t - EARTH_RATE * TOW
        x, y = r * math.cos(u), r * math.sin(u)
        clock = self.af0 + self.af1 * t - 4.442807633e-10 * self.e * self.sqrt_a * math.sin(anomaly)
        return (x * math.cos(node) - y * math.cos(tilt) * math.sin(node),
                x * math.sin(node) + y * math.cos(tilt) * math.cos(node), y * math.sin(tilt)), clock

    def advance(self, seconds):
        """Makes this the ephemeris of the same orbit for a later time, with its clock revised."""
        self.m0 += (math.sqrt(GM[self.system]) / self.sqrt_a ** 3 + self.delta_n) * seconds
        self.node += self.node_rate * seconds
        self.tilt += self.tilt_rate * seconds
        self.af0 += self.af1 * seconds + random.Random(self.name).uniform(-1e-9, 1e-9)
        self.toe += seconds

    def seen_from(self, place, t):
        """The range by the satellite's clock, and the sine of the elevation."""
        travel = 0.07
        for _ in range(3):
            (x, y, z), clock = self.state(t - travel)
            sin, cos = math.sin(EARTH_RATE * travel), math.cos(EARTH_RATE * travel)
            position = (x * cos + y * sin, y * cos - x * sin, z)
            travel = math.dist(position, place) / LIGHT
        up = (place[0], place[1], place[2] / (1 - 0.00669437999014))
        rise = sum((p - q) * u for p, q, u in zip(position, place, up))
        return (travel - clock) * LIGHT, rise / (travel * LIGHT * math.hypot(*up))

    def record(self):
        return [self.af0, self.af1, 0, 1, self.crs, self.delta_n, self.m0,
                self.cuc, self.e, self.cus, self.sqrt_a, self.toe, self.cic, self.node, self.cis,
                self.tilt, self.crc, self.perigee, self.node_rate,
                self.tilt_rate, 1 if self.system == "G" else 517, WEEK, 0,
                2 if self.system == "G" else 3.12, self.health,
                *((self.delay, 1) if self.system == "G" else (0, self.delay)), TOW - 600, 4]


def constellation():
    gps = [
        Satellite(f"G{i + 1:02}", i % 6 * 1.047, i // 6 * 1.257 + i % 6 * 0.4) for i in range(30)]
    return gps + [Satellite(f"E{i + 1:02}", i % 3 * 2.094 + 0.5, i // 3 * 0.785 + i % 3 * 0.26)
                  for i in range(24)]


SKY = constellation()


@dataclasses.dataclass
class Epoch:
    tag: float  # Seconds after START, by the receiver's clock.
    place: tuple
    clock: float
    rows: dict  # By satellite: range, phase and Doppler on L1, then range and phase on the second.


def measure(satellite, place, t, clock, ionosphere):
    """Noiseless ranges and phases, in metres, on both frequencies."""
    distance, sine = satellite.seen_from(place, t)
    if sine < 0.15:
        return None
    common = distance + clock * LIGHT + 2.45 / math.sqrt(sine ** 2 + 0.002)
    slant = ionosphere / math.sqrt(1 - 0.9 * (1 - sine ** 2))
    values = []
    for hz in (L1_HZ, SECOND_HZ[satellite.system]):
        dispersion = (L1_HZ / hz) ** 2
        values += [common + dispersion * (slant + satellite.delay * LIGHT),
                   common - dispersion * slant]
    return values


def observe(count, interval=30, path=lambda t: HOME, clock=lambda t: 2.5e-4 + 1e-8 * t,
            ionosphere=1.5, noise=0.3):
    gauss = random.Random(1).gauss
    epochs = []
    for tag in (i * interval for i in range(count)):
        t = tag - clock(tag)
        epochs.append(Epoch(tag, path(t), clock(tag), {}))
        for number, satellite in enumerate(SKY):
            if not (now := measure(satellite, path(t), t, clock(tag), ionosphere)):
                continue
            rate = (satellite.seen_from(path(t + 0.01), t + 0.01)[0] -
                    satellite.seen_from(path(t - 0.01), t - 0.01)[0]) / 0.02 + 1e-8 * LIGHT
            epochs[-1].rows[satellite.name] = [
                now[0] + gauss(0, noise),
                (now[1] + gauss(0, 0.002)) * L1_HZ / LIGHT + 1000 * number,
                -(rate + gauss(0, 0.03)) * L1_HZ / LIGHT, now[2] + 7 + gauss(0, noise),
                (now[3] + gauss(0, 0.002)) * SECOND_HZ[satellite.system] / LIGHT - 500 * number]
    return epochs


def header(*lines):
    return [f"{text:60}{label}" for text, label in (*lines, ("", "END OF HEADER"))]


def obs_header(version):
    # The position in the header is wrong on purpose.
    lines = [(f"{version:9.2f}{'':11}{'OBSERVATION DATA':20}M", "RINEX VERSION / TYPE"),
             (f"{6378137:14.4f}{0:14.4f}{0:14.4f}", "APPROX POSITION XYZ")]
    if version < 3:
        return header(*lines,
                      ("     7    C1    L1    D1    P2    L2    C7    L7", "# / TYPES OF OBSERV"))
    return header(*lines, ("G    5 C1C L1C D1C C2W L2W", "SYS / # / OBS TYPES"),
                  ("R    2 C1C L1C", "SYS / # / OBS TYPES"),
                  ("E    5 C1C L1C D1C C7Q L7Q", "SYS / # / OBS TYPES"))


def table_of(epoch, version):
    """Each satellite's values in the file's columns, with a GLONASS one to be ignored."""
    rows = {"R07": [2.1e7, 1.1e8], **epoch.rows}
    if version >= 3:
        return rows
    return {name: row[:3] + [None, None] + row[3:] if name[0] == "E" else (row + [None] * 5)[:7]
            for name, row in rows.items()}


def epoch_line(epoch, version, count):
    time = START + datetime.timedelta(seconds=epoch.tag)
    seconds = f"{time.second + time.microsecond / 1e6:11.7f}  0{count:3}"
    if version >= 3:
        return f"> {time:%Y %m %d %H %M}{seconds}"
    return f" {time:%y}{time.month:3}{time.day:3}{time.hour:3}{time.minute:3}{seconds}"


def obs_text(epochs, version=3.04):
    lines = obs_header(version)
    for epoch in epochs:
        table = table_of(epoch, version)
        first, names = epoch_line(epoch, version, len(table)), "".join(table)
        lines += [first] if version >= 3 else [
            f"{first if i == 0 else '':32}{names[i:i + 36]}" for i in range(0, len(names), 36)]
        for name, row in table.items():
            text = "".join(" " * 16 if value is None else f"{value:14.3f} 7" for value in row)
            parts = [name + text] if version >= 3 else [text[:80], text[80:]]
            lines += [part.rstrip() for part in parts]
    return "\n".join(lines) + "\n"


def changes(old, new):
    return "".join(" " if a == b else "&" if b == " " else b
                   for a, b in zip(old.ljust(len(new)), new.ljust(len(old)))).rstrip()


def compact_text(epochs, version=3.04, restart_every=1000):
    """The same file in Hatanaka's format."""
    lines = [
        f"{'3.0' if version >= 3 else '1.0':20}{'COMPACT RINEX FORMAT':40}CRINEX VERS   / TYPE",
        f"{'':60}CRINEX PROG / DATE", *obs_header(version)]
    for number, epoch in enumerate(epochs):
        table = table_of(epoch, version)
        line = epoch_line(epoch, version, len(table)) + " " * 6 * (version >= 3) + "".join(table)
        if number % restart_every == 0:
            arcs, last_line = {}, ""
        in_full = line if version >= 3 else "&" + line[1:]
        lines += [changes(last_line, line) if last_line else in_full, ""]
        last_line, old_arcs, arcs = line, arcs, {}
        for name, row in table.items():
            fields = []
            for column, value in enumerate(row):
                if value is None:
                    fields.append("")
                    continue
                arc = arcs[name, column] = [int(f"{value:.3f}".replace(".", ""))]
                for before in old_arcs.get((name, column), [])[:3]:
                    arc.append(arc[-1] - before)
                fields.append(f"{'3&' if len(arc) == 1 else ''}{arc[-1]}")
            lines.append(" ".join(fields).rstrip())
    return "\n".join(lines) + "\n"


def nav_record(name, values, version, time=START):
    numbers = [f"{value:19.12E}".replace("E", "D" if version < 3 else "E") for value in values]
    first = (f"{name} {time:%Y %m %d %H %M %S}" if version >= 3 else
             f"{int(name[1:]):2} {time:%y}{time.month:3}{time.day:3}{time.hour:3}  0  0.0")
    return [first + "".join(numbers[:3])] + [
        " " * (4 if version >= 3 else 3) + "".join(numbers[i:i + 4])
        for i in range(3, len(numbers), 4)]


def nav_text(version=3.04, sky=SKY, time=START, ionosphere=(1e-9, 0, 0, 0, 9e4, 0, 0, 0)):
    """With records of other systems and lengths in between, where the version allows them."""
    alpha, beta = ("".join(f"{value:12.4E}" for value in part)
                   for part in (ionosphere[:4], ionosphere[4:]))
    models = {2: [("  " + alpha, "ION ALPHA"), ("  " + beta, "ION BETA")], 4: [],
              3: [("GPSA " + alpha, "IONOSPHERIC CORR"), ("GPSB " + beta, "IONOSPHERIC CORR")]}
    lines = header((f"{version:9.2f}{'':11}{'N: GNSS NAV DATA':20}{'M' if version >= 3 else ''}",
                    "RINEX VERSION / TYPE"), *models[int(version)])
    if version >= 4:
        lines += ["> ION G01 LNAV", *nav_record("   ", ionosphere, version, time),
                  "> EPH G01 CNAV", *nav_record("G01", [1] * 35, version, time)]
    for satellite in sky:
        records = [
            ("R05", "FDMA", [1] * 19), ("S23", "SBAS", [1] * 15), ("C08", "D1", [1] * 29),
            (satellite.name, "LNAV" if satellite.system == "G" else "INAV", satellite.record())]
        for name, message, values in records:
            if version >= 3 or name[0] == "G":
                lines += [f"> EPH {name} {message}"] * (version >= 4)
                lines += nav_record(name, values, version, time)
    return "\n".join(lines) + "\n"


def sentence(body):
    checksum = 0
    for byte in body.encode():
        checksum ^= byte
    return f"${body}*{checksum:02X}\r\n"


def rmc(time, talker="GP", status="A", mode="A"):
    return sentence(f"{talker}RMC,{time:%H%M%S}.{time.microsecond // 1000:03},{status},"
                    f"3330.0000,S,15115.0000,E,10.0,84.4,{time:%d%m%y},,,{mode}")
