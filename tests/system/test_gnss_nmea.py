import datetime
import json

import pytest

from gnss_sky import rmc, sentence
from harness import baton

NOON = datetime.datetime(2024, 2, 29, 12)


def at(seconds):
    return NOON + datetime.timedelta(seconds=seconds)


def test_valid_sentences_are_used_and_only_those():
    log = [rmc(at(0), status="V"), rmc(at(1), "GP"), rmc(at(2.25), "GN"),
           rmc(at(3)).replace("3330", "3331"), rmc(at(4)).split("*")[0] + "\r\n",
           rmc(at(5), mode="E"), rmc(at(6), "PG"), sentence("GPGSV,1,1,00"),
           sentence("GPRMC,120007,A,3330.0,S,15115.0,E,,,300224,,"), rmc(at(8), "GL"),
           "\x01\x02$junk" + rmc(at(9), "GA").rstrip() + ",1709208009\n"]
    result = baton("gnss", "nmea", "-", input="".join(log))
    assert result.returncode == 0
    assert result.stdout.splitlines() == ["utc,lat_deg,lon_deg,speed_m_per_s,course_deg"] + [
        f"2024-02-29T12:00:{second}Z,-33.500000000,151.250000000,5.144,84.40"
        for second in ("01.000", "02.250", "08.000", "09.000")]
    for complaint in (":4: the checksum is wrong", ":5: the sentence has no checksum",
                      ":9: the date"):
        assert f"standard input{complaint}" in result.stderr


def test_a_leap_second_and_empty_fields_as_json():
    result = baton("gnss", "nmea", "--json", "-", input=sentence("GPRMC,235960,A,,,,,,,311216,,"))
    assert json.loads(result.stdout) == {
        "utc": "2016-12-31T23:59:60.000Z", "lat_deg": None, "lon_deg": None, "speed_m_per_s": None,
        "course_deg": None}


@pytest.mark.parametrize("log, why", [(rmc(NOON, status="V"), "never had one"),
                                      ("hello\n", "no NMEA"),
                                      (sentence("GPGSV,1,1,00"), "no sound RMC")], ids=range(3))
def test_a_log_without_a_fix_says_why(log, why):
    result = baton("gnss", "nmea", "-", input=log)
    assert (result.returncode, result.stdout) == (65, "")
    assert why in result.stderr
