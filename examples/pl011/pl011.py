"""An Arm PL011 UART, with a terminal on its line that waits whenever the receive FIFO is full."""

from dataclasses import dataclass

from vpuemu import Device, Rule, Setting, lasting, on_read, on_write

CLOCK_HZ = 24_000_000
DEPTH = 16
LEVELS = (2, 4, 8, 12, 14, 14, 14, 14)

TX_OVERFLOW = Rule("uart-tx-overflow", "character written to a full FIFO", fix="wait for FR.TXFF to be 0 first")
NO_BAUD_RATE = Rule(
    "uart-no-baud-rate",
    "UART enabled with no baud rate",
    fix="write IBRD and FBRD, and then LCR_H, before CR.UARTEN",
    details="The divisor takes effect only when LCR_H is written. Until then nothing is sent or received.",
)


class Pl011(Device):
    regmap = "pl011.rdl"
    settings = (Setting("typed", "", "a line that the terminal sends once the UART is enabled"),)

    @dataclass
    class State:
        divisor: int = 0  # in 64ths
        sending: bytes = b""
        received: bytes = b""
        to_type: bytes = lasting(b"")
        transmitter_on: bool = False
        receiver_on: bool = False

    def power_on(self) -> None:
        line = self.setting("typed")
        self.state.to_type = f"{line}\n".encode() if line else b""

    def interrupt_line(self) -> bool:
        return bool(self.regs.MIS.value)

    @property
    def depth(self) -> int:
        return DEPTH if self.regs.LCR_H.FEN else 1

    def level(self, field: str, without_fifo: int) -> int:
        return LEVELS[self.regs.IFLS[field]] if self.regs.LCR_H.FEN else without_fifo

    def bit_times(self, bits: int) -> int:
        return int(bits * self.state.divisor * 10**9 // (4 * CLOCK_HZ))

    @property
    def character_ns(self) -> int:
        line = self.regs.LCR_H
        return self.bit_times(7 + line.WLEN + line.PEN + line.STP2)

    @on_write("LCR_H")
    def latch_divisor(self, value: int) -> None:
        self.state.divisor = self.regs.IBRD.DIVINT * 64 + self.regs.FBRD.DIVFRAC
        self.update()

    @on_write("CR.UARTEN")
    def enable(self, enabled: int) -> None:
        if enabled and self.state.divisor < 64:
            self.regs.IBRD.spoil(self.report(NO_BAUD_RATE))
        self.update()

    @on_write("DR.TX")
    def queue(self, character: int) -> None:
        if len(self.state.sending) >= self.depth:
            self.report(TX_OVERFLOW, f"{chr(character)!r} is lost", because=self.regs.IBRD.mark)
            return
        self.state.sending += bytes([character])
        if len(self.state.sending) > self.level("TXIFLSEL", 0):
            self.regs.RIS.TX = 0
        self.update()

    @on_read("DR.RX")
    def take(self) -> int | None:
        state = self.state
        if not state.received:
            return None
        self.regs.DR.RX, state.received = state.received[0], state.received[1:]
        if len(state.received) < self.level("RXIFLSEL", 1):
            self.regs.RIS.RX = 0
        if not state.received:
            self.regs.RIS.RT = 0
        self.update()
        return None

    @on_write("ICR")
    def acknowledge(self, bits: int) -> None:
        self.regs.RIS.value &= ~bits
        self.update()

    @on_write("IMSC")
    def mask(self, bits: int) -> None:
        self.update()

    def sent(self) -> None:
        state = self.state
        character, state.sending, state.transmitter_on = state.sending[:1], state.sending[1:], False
        if self.regs.CR.LBE:
            self.receive(character)
        else:
            self.print(character)
        if len(state.sending) == self.level("TXIFLSEL", 0):
            self.regs.RIS.TX = 1
        self.update()

    def typed(self) -> None:
        state = self.state
        character, state.to_type, state.receiver_on = state.to_type[:1], state.to_type[1:], False
        self.receive(character)
        self.update()

    def receive(self, character: bytes) -> None:
        state = self.state
        state.received = (state.received + character)[: self.depth]
        if len(state.received) >= self.level("RXIFLSEL", 1):
            self.regs.RIS.RX = 1
        self.cancel(self.time_out)
        self.after(self.bit_times(32), self.time_out)

    def time_out(self) -> None:
        self.regs.RIS.RT = bool(self.state.received)
        self.update()

    def update(self) -> None:
        """Derive the flags, and start whatever can now move."""
        regs, state = self.regs, self.state
        regs.FR.BUSY, regs.FR.TXFE = bool(state.sending), not state.sending
        regs.FR.TXFF, regs.FR.RXFF = len(state.sending) >= self.depth, len(state.received) >= self.depth
        regs.FR.RXFE = not state.received
        regs.MIS.value = regs.RIS.value & regs.IMSC.MASK
        if not regs.CR.UARTEN or state.divisor < 64:
            return
        if regs.CR.TXE and state.sending and not state.transmitter_on:
            state.transmitter_on = True
            self.after(self.character_ns, self.sent)
        if regs.CR.RXE and state.to_type and not regs.FR.RXFF and not state.receiver_on:
            state.receiver_on = True
            self.after(self.character_ns, self.typed)
