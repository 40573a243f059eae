import pytest

from tests.firmware import assert_clean, each_architecture, each_instruction_set, run_firmware

FILES = """
    static char line[4096], *names[2] = { line };
    static long length(const char *text) { long n = 0; while (((volatile char *)text)[n]) n++; return n; }
    static long open(const char *name, long mode) { return SEMIHOST(0x01, (long)name, mode, length(name)); }
    /* The program's two arguments. */
    static void read_names(void) {
        SEMIHOST(0x15, (long)line, sizeof line);
        int count = 0;
        for (char *at = line; *at; at++)
            if (*at == ' ') *at = 0, names[count++] = at + 1;
    }
"""
CAT = (
    FILES
    + """
    int main(void) {
        static char text[64];
        read_names();
        long file = open(names[0], 1);
        if (file == -1) return semihost(0x13, 0);
        SEMIHOST(0x06, file, (long)text, sizeof text - 1);
        put(text);
        return 0;
    }
"""
)
CHANGE = (
    FILES
    + """
    int main(void) {
        read_names();
        long file = open(names[0], 4);
        if (file != -1) SEMIHOST(0x05, file, (long)"changed", 7);
        SEMIHOST(0x0f, (long)names[0], length(names[0]), (long)names[1], length(names[1]));
        SEMIHOST(0x0e, (long)names[0], length(names[0]));
        return file == -1;
    }
"""
)


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "frame.txt").write_text("frame")
    (tmp_path / "secret.txt").write_text("secret")
    (tmp_path / "shared" / "link").symlink_to(tmp_path / "secret.txt")
    (tmp_path / "shared" / "up").symlink_to("..")
    return tmp_path / "shared"


@pytest.mark.parametrize(
    ("isa", "trap"),
    [("a64", None), ("a32", None), ("t32", None), ("a32", ".inst 0xe10f0070"), ("t32", ".inst.n 0xbabc")],
)
def test_every_encoding_prints_and_exits(isa, trap):
    source = 'int main(void) { put("hello"); semihost(0x03, "!"); return 7; }'
    result = run_firmware(source, isa, flags=[f'-DSEMIHOST_TRAP="{trap}"'] if trap else [])
    assert (result.outcome, result.exit_code, result.stdout, result.exit_status) == ("exited", 7, "hello!", 3)


@pytest.mark.parametrize(
    ("isa", "call", "code", "message"),
    [
        ("a64", "SEMIHOST(0x18, 0x20026, 5)", 5, ""),
        ("a64", "SEMIHOST(0xffffffff00000018, 0x20026, 5)", 5, ""),
        ("a64", "SEMIHOST(0x18, 0x20023, 0)", 1, "RunTimeErrorUnknown"),
        ("t32", "semihost(0x18, (void *)0x20026)", 0, ""),
        ("t32", "semihost(0x18, (void *)0x20024)", 1, "InternalError"),
        ("t32", "SEMIHOST(0x20, 0x20026, -1)", -1, ""),
    ],
)
def test_exit_gives_its_code_and_reason(isa, call, code, message):
    result = run_firmware(f"int main(void) {{ {call}; return 99; }}", isa)
    assert (result.outcome, result.exit_code) == ("exited", code)
    assert message in result.message


@each_architecture
def test_the_console_has_three_streams_and_says_so_in_the_features(isa):
    source = """
        int main(void) {
            static char text[16];
            long features = open(":semihosting-features", 0);
            CHECK(SEMIHOST(0x0c, features) == 5 && SEMIHOST(0x09, features) == 0);
            CHECK(SEMIHOST(0x0a, features, 3) == 0 && SEMIHOST(0x06, features, (long)text, 4) == 2);
            CHECK(text[0] == 'B' && text[1] == 3);
            CHECK(SEMIHOST(0x02, features) == 0 && SEMIHOST(0x02, features) == -1 && semihost(0x13, 0) == 9);
            CHECK(open(":semihosting-features", 4) == -1 && SEMIHOST(0x08, -1) && !SEMIHOST(0x08, 3));
            long in = open(":tt", 0), out = open(":tt", 4), error = open(":tt", 8);
            CHECK(in > 0 && SEMIHOST(0x09, out) == 1);
            CHECK(semihost(0x07, 0) == '>' && SEMIHOST(0x06, in, (long)text, 16) == 13);
            CHECK(SEMIHOST(0x06, in, (long)text, 16) == 16 && semihost(0x07, 0) == -1);
            CHECK(SEMIHOST(0x05, out, (long)text, 3) == 0 && SEMIHOST(0x05, error, (long)"oh", 2) == 0);
            CHECK(SEMIHOST(0x05, in, (long)text, 3) == 3);
            return 0;
        }
    """
    result = run_firmware(FILES + source, isa, stdin=b">hi\n")
    assert_clean(result, "hi\n")
    assert result.stderr == "oh"


@each_architecture
def test_the_command_line_keeps_arguments_whole(isa):
    source = """
        int main(void) {
            static char line[80];
            volatile long block[] = { (long)line, sizeof line };
            CHECK(SEMIHOST(0x15, (long)line, 8) == -1 && semihost(0x15, block) == 0 && !line[block[1]]);
            put(line);
            return 0;
        }
    """
    assert_clean(run_firmware(source, isa, args=["-n", "two words"]), 'program.elf -n "two words"')


@each_architecture
def test_clocks_show_virtual_time(isa):
    source = """
        int main(void) {
            uint64_t elapsed;
            while (semihost(0x10, 0) < 250) {}
            CHECK(semihost(0x31, 0) == 1000000000 && semihost(0x30, &elapsed) == 0);
            CHECK(elapsed >= 2500000000 && elapsed < 2600000000);
            long second = semihost(0x11, 0);
            delay_ms(1000);
            CHECK(semihost(0x11, 0) == second + 1);
            return 0;
        }
    """
    assert_clean(run_firmware(source, isa))


@each_architecture
def test_heap_and_stack_are_usable_ram_above_the_firmware(isa):
    source = """
        extern char __bss_end[];
        int main(void) {
            static volatile uintptr_t info[4];
            SEMIHOST(0x16, (long)info);
            CHECK((uintptr_t)__bss_end <= info[0] && info[0] < info[1] && info[1] <= info[3] && info[3] < info[2]);
            CHECK(info[2] % 16 == 0 && info[2] <= IN_PHYS);
            WORD(info[0]) = WORD(info[2] - 4) = 1;
            return 0;
        }
    """
    assert_clean(run_firmware(source, isa))


def test_a_shared_file_is_read_by_its_absolute_or_relative_path(shared, monkeypatch):
    assert_clean(run_firmware(CAT, "a64", args=[str(shared / "frame.txt")], share=[shared]), "frame")
    monkeypatch.chdir(shared.parent)
    assert_clean(run_firmware(CAT, "a64", args=["shared/frame.txt"], share=["shared"]), "frame")
    assert run_firmware(CAT, "a64", args=["shared/frame.txt"]).exit_code == 2


@pytest.mark.parametrize("name", ["../secret.txt", "link", "up/secret.txt", "../shared/../secret.txt"])
def test_no_path_leads_out_of_a_shared_folder(shared, name, monkeypatch):
    monkeypatch.chdir(shared)
    for path in (name, f"{shared}/{name}"):
        result = run_firmware(CAT, "a64", args=[path], share=[shared])
        assert (result.exit_code, result.stdout) == (2, "")
        assert run_firmware(CHANGE, "a64", args=[path, "moved"], share_writable=[shared]).exit_code == 1
        assert (shared.parent / "secret.txt").read_text() == "secret"
        if name == "link":
            (shared / "moved").rename(shared / "link")


def test_only_a_writable_share_can_be_changed(shared):
    names = [str(shared / "frame.txt"), str(shared / "moved.txt")]
    assert run_firmware(CHANGE, "a64", args=names, share=[shared]).exit_code == 1
    assert (shared / "frame.txt").read_text() == "frame"
    assert_clean(run_firmware(CHANGE, "a64", args=names, share_writable=[shared]))
    assert (shared / "moved.txt").read_text() == "changed"


@each_architecture
def test_a_file_is_created_appended_to_and_overwritten(isa, shared):
    source = """
        int main(void) {
            read_names();
            long log = open(names[0], 8), edit = open(names[0], 2);
            CHECK(SEMIHOST(0x05, log, (long)"one ", 4) == 0 && SEMIHOST(0x05, log, (long)"two", 3) == 0);
            CHECK(SEMIHOST(0x0a, edit, 4) == 0 && SEMIHOST(0x05, edit, (long)"T", 1) == 0);
            CHECK(SEMIHOST(0x0c, edit) == 7 && SEMIHOST(0x0e, (long)names[1], length(names[1])) == 0);
            return 0;
        }
    """
    names = [str(shared / "log.txt"), str(shared / "frame.txt")]
    assert_clean(run_firmware(FILES + source, isa, args=names, share_writable=[shared]))
    assert (shared / "log.txt").read_text() == "one Two"
    assert not (shared / "frame.txt").exists()


@pytest.mark.parametrize(
    ("call", "name"), [('SEMIHOST(0x12, (long)"ls", 2)', "SYS_SYSTEM"), ("semihost(0x99, 0)", "0x99")]
)
def test_an_operation_that_is_not_modelled_is_named(call, name):
    result = run_firmware(f"int main(void) {{ return {call}; }}", "a64")
    assert (result.exit_status, name in result.message) == (4, True)


@each_instruction_set
def test_a_bad_pointer_is_a_crash(isa):
    result = run_firmware("int main(void) { put((char *)0xa0000000); return 0; }", isa)
    assert (result.outcome, "0xa0000000" in result.message) == ("crash", True)
