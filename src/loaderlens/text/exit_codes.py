"""The exit codes by which Windows reports a crash, where other systems have signals."""

OUT_OF_MEMORY = (0xC000_0017, 0xC000_012D)
CONSOLE_CLOSED = 0xC000_013A
_STATUSES = range(0x8000_0000, 0xFFFF_0000)
_MEANINGS = {
    0x8000_0003: "a breakpoint",
    0xC000_0005: "an access violation",
    0xC000_0006: "a mapped file could not be read",
    0xC000_001D: "an illegal instruction",
    0xC000_0094: "an integer division by zero",
    0xC000_00FD: "a stack overflow",
    0xC000_0135: "a DLL was not found",
    0xC000_0142: "a DLL could not start",
    0xC000_0374: "a corrupted heap",
    0xC000_0409: "an abort or a buffer overrun",
    0xE06D_7363: "a C++ exception",
    CONSOLE_CLOSED: "Ctrl-C, or its console was closed",
    **dict.fromkeys(OUT_OF_MEMORY, "out of memory"),
}


def windows_status(exit_code: int) -> int | None:
    """The status, whether the code has a sign or not. None for a signal or ``sys.exit(-1)``."""
    status = exit_code % (1 << 32)
    return status if status in _STATUSES else None


def status_name(status: int) -> str:
    """``code 0xC0000005 (an access violation)``."""
    meaning = f" ({_MEANINGS[status]})" if status in _MEANINGS else ""
    return f"code 0x{status:08X}{meaning}"
