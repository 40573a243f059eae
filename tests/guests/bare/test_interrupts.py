import pytest

from tests.firmware import assert_clean, each_instruction_set, only_finding, run_firmware

ACKNOWLEDGE = """
    static volatile int calls;
    void on_irq(void) { calls++; INT(INT_STATUS) = ST_DONE; }
    INLINE void arm_interrupt(void) { bring_up(); install_vectors(); INT(INT_ENABLE) = ST_DONE; }
"""


@each_instruction_set
@pytest.mark.parametrize("opt", ["-O0", "-O2"])
def test_the_handler_runs_once_a_job_and_wakes_wfi(isa, opt):
    source = """
        int main(void) {
            arm_interrupt();
            unmask();
            for (int job = 1; job <= 3; job++) {
                START_JOB();
                wfi();
                CHECK(calls == job && WORD(OUT_PHYS));
            }
            return 0;
        }
    """
    assert_clean(run_firmware(ACKNOWLEDGE + source, isa, opt=opt))


@each_instruction_set
def test_a_masked_interrupt_ends_wfi_and_stays_pending(isa):
    source = """
        int main(void) {
            arm_interrupt();
            START_JOB();
            wfi();
            wfi();
            CHECK(calls == 0 && INT(INT_STATUS) == ST_DONE);
            unmask();
            mask();
            CHECK(calls == 1);
            return 0;
        }
    """
    assert_clean(run_firmware(ACKNOWLEDGE + source, isa))


@each_instruction_set
def test_a_loop_on_a_flag_in_ram_waits_for_the_handler(isa):
    source = "int main(void) { arm_interrupt(); unmask(); START_JOB(); while (!calls) {} return !WORD(OUT_PHYS); }"
    assert_clean(run_firmware(ACKNOWLEDGE + source, isa))


@each_instruction_set
def test_interrupts_at_every_instruction_leave_registers_and_flags_intact(isa):
    source = """
        static volatile unsigned calls, seed = 1;
        void on_irq(void) { SET("cntv_tval_el0", "c14, c3, 0", 2 + ++calls % 7); }
        static __attribute__((noinline)) unsigned churn(unsigned x) {
            unsigned sum = 0;
            for (int i = 0; i < 5000; i++) {
                x = x * 1664525 + 1013904223;
                PER_ARCH(sum += x >> 31 ? 5 : x,
                         ASM("cmp %1, #0; ittee lt; addlt %0, #2; addlt %0, #3; addge %0, %1; eorge %0, #1"
                             : "+r"(sum) : "r"(x) : "cc"));
            }
            return sum;
        }
        int main(void) {
            unsigned expected = churn(seed);
            install_vectors();
            set_alarm_ms(0);
            unmask();
            unsigned found = churn(seed);
            mask();
            CHECK(found == expected);
            CHECK(calls > 100);
            return 0;
        }
    """
    assert_clean(run_firmware(source, isa))


@each_instruction_set
def test_a_timer_tick_wakes_wfi_on_time(isa):
    source = """
        static volatile int calls;
        void on_irq(void) { calls++; set_alarm_ms(1); }
        int main(void) { install_vectors(); set_alarm_ms(1); unmask(); while (calls < 1500) wfi(); return 0; }
    """
    result = run_firmware(source, isa)
    assert_clean(result)
    assert 1500e6 <= result.virtual_ns < 1510e6


@each_instruction_set
@pytest.mark.parametrize("handler", ["(void)INT(INT_STATUS);", "INT(INT_STATUS) = 0;", "calls++;"])
def test_a_handler_that_does_not_acknowledge_is_a_storm(isa, handler):
    source = f"""
        static volatile int calls;
        void on_irq(void) {{ {handler} }} // here
        int main(void) {{ bring_up(); install_vectors(); INT(INT_ENABLE) = ST_DONE; unmask(); START_JOB(); wfi(); }}
    """
    result = run_firmware(source, isa)
    only_finding(result, "interrupt-storm", source)
    assert result.outcome == "hang"


@each_instruction_set
def test_a_timer_that_is_never_rearmed_is_a_storm(isa):
    source = "void on_irq(void) {}\nint main(void) { install_vectors(); set_alarm_ms(1); unmask(); wfi(); }"
    assert "timer" in only_finding(run_firmware(source, isa), "interrupt-storm").message


@each_instruction_set
def test_a_handler_that_acknowledges_late_or_starts_the_next_job_is_no_storm(isa):
    source = """
        static volatile int calls, jobs;
        void on_irq(void) {
            if (++calls % 20) return;
            INT(INT_STATUS) = ST_DONE;
            if (++jobs < 60) START_JOB();
        }
        int main(void) {
            bring_up(); install_vectors(); INT(INT_ENABLE) = ST_DONE; unmask(); START_JOB();
            while (jobs < 60) wfi();
            return 0;
        }
    """
    assert_clean(run_firmware(source, isa))


@each_instruction_set
def test_an_interrupt_with_no_vector_table_is_a_crash(isa):
    result = run_firmware("int main(void) { set_alarm_ms(1); unmask(); wfi(); return 0; }", isa)
    assert (result.outcome, "VBAR" in result.message) == ("crash", True)


@each_instruction_set
def test_a_mistake_in_a_handler_is_found_at_its_line(isa):
    source = """
        void on_irq(void) {
            stop_alarm();
            CORE(CLK_EN) = 1; // here
        }
        int main(void) { install_vectors(); set_alarm_ms(1); unmask(); wfi(); return 0; }
    """
    assert only_finding(run_firmware(source, isa), "clock-before-reset", source).location.function == "on_irq"


@each_instruction_set
def test_the_count_reads_alike_beside_a_distant_alarm(isa):
    # With no alarm the C core answers the read, and with one the timer's model does.
    source = """
        static volatile int is_enabled = ENABLED;
        int main(void) {
            set_alarm_ms(80000);
            SET("cntv_ctl_el0", "c14, c3, 1", is_enabled - 1);
            uint64_t start = ticks(), now, sum = 0;
            while ((now = ticks()) < start + 24000 * 3000) sum = sum * 31 + now;
            return 1 + (uint32_t)(sum ^ sum >> 32) % 251;
        }
    """
    quick, modelled = (run_firmware(source.replace("ENABLED", flag), isa) for flag in "12")
    assert (quick.outcome, quick.exit_code) == ("exited", modelled.exit_code)
    assert 3e9 <= quick.virtual_ns < 3.1e9
