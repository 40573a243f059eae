import pytest

from vpuemu import InputError
from vpuemu.units import format_time, parse_size, parse_time


@pytest.mark.parametrize(
    ("text", "nanoseconds"), [("5ns", 5), (" 1.5 MS ", 1_500_000), (".1s", 10**8), ("50µs", 50_000), ("0us", 0)]
)
def test_times_as_people_type_them(text, nanoseconds):
    assert parse_time(text) == nanoseconds


@pytest.mark.parametrize("text", ["", "5", "ms", "-1ms", "1,5ms", "1e3s", "5 minutes", "9" * 19 + "s"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError):
        parse_time(text)


@pytest.mark.parametrize(("nanoseconds", "text"), [(0, "0 ns"), (12_400, "12.4 us"), (10**7, "10 ms"), (10**9, "1 s")])
def test_a_time_is_shown_in_its_largest_unit(nanoseconds, text):
    assert format_time(nanoseconds) == text


@pytest.mark.parametrize(("text", "size"), [("64MiB", 64 << 20), ("4 k", 4096), ("0x1b", 27), ("512", 512)])
def test_sizes(text, size):
    assert parse_size(text) == size
