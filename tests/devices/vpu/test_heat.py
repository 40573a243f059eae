"""Heat, energy, unstable clocks and the kernel driver."""

import pytest

from vpuemu.units import MS


def celsius(vpu):
    with vpu.board.devmem().open_file("/sys/class/thermal/thermal_zone0/temp") as file:
        return int(file.read()) / 1000


@pytest.mark.parametrize(("throttle", "settles_at"), [(0, 95), (2, 72)])
def test_a_minute_of_jobs_settles_and_an_idle_hour_cools(make_bench, throttle, settles_at):
    vpu = make_bench(faults="slow=100ms@all")
    vpu.ready()
    vpu.write("CORE.PWR_CTRL", throttle)
    site = vpu.site()
    for _ in range(600):
        vpu.machine.bus.write(vpu.address("CORE.START"), 4, 0x1000_0001, site)
        vpu.board.wait(100 * MS)
    assert celsius(vpu) == pytest.approx(settles_at, abs=0.2)
    assert [(finding.rule, finding.severity) for finding in vpu.board.findings] == [("overheated", "warning")] * (
        not throttle
    )
    vpu.board.wait("3600s")
    assert celsius(vpu) == 45


def test_the_die_cools_with_a_time_constant_of_ten_seconds(make_bench):
    vpu = make_bench(faults="temperature=85")
    vpu.board.wait("10s")
    assert celsius(vpu) == pytest.approx(45 + 40 / 2.71828, abs=0.01)


def test_idling_saves_energy(vpu, sequence):
    steps = (
        "write CORE.RSTN 1\nwrite CORE.CLK_EN 1\nwait 1s\nwrite CORE.IDLE_CTRL 1\nwait 2s\nwrite CORE.RSTN 0\nwait 9s"
    )
    assert vpu.board.run(sequence(steps)).measurements == pytest.approx({"energy_joules": 1.8, "peak_celsius": 45})


@pytest.mark.parametrize(("trim", "fails"), [(0, True), (1, False), (2, False)])
def test_jobs_fail_only_above_the_stable_clock(make_bench, trim, fails):
    vpu = make_bench(settings={"max_stable_mhz": 750})
    assert vpu.board.devmem().open_file("/factory/vpu_calib").read() == b"\1"
    vpu.ready()
    vpu.write("CORE.FREQ_TRIM", trim)
    codes = set()
    for _ in range(30):
        vpu.run_job()
        codes.add(vpu.read("INT.ERROR_CODE"))
    assert (codes, vpu.rules()) == ({0, 5} if fails else {0}, [])


def test_what_a_kernel_driver_spoils_is_only_a_warning(make_bench):
    vpu = make_bench(faults="kernel-driver")
    assert vpu.board.devmem().has_file("/dev/vpu") and not make_bench().board.devmem().has_file("/dev/vpu")
    vpu.ready()
    vpu.run_job()
    vpu.configure()
    vpu.start()
    assert (vpu.read("CORE.RSTN"), set(vpu.rules()), vpu.board.errors) == (0, {"write-while-off"}, [])
