"""Runs a command beside a link of 100 ms and 2% loss each way. Start it in a network namespace of its own.

What is sent to 10.7.0.2 comes back to 10.7.0.1 with the addresses swapped, which leaves its checksums true. So the
kernel's own TCP and the runtime's own QUIC meet real loss.
"""

import collections, fcntl, os, random, select, struct, subprocess, sys, time

TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
DELAY, LOSS = 0.05, 0.02

tun = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH", b"mirror", TUN_WITHOUT_HEADER))
subprocess.run("ip link set lo up && ip addr add 10.7.0.1/24 dev mirror && ip link set mirror up", shell=True, check=True)
command, held = subprocess.Popen(sys.argv[1:]), collections.deque()
while command.poll() is None:
    if select.select([tun], [], [], max(0, held[0][0] - time.monotonic()) if held else 0.1)[0]:
        packet = os.read(tun, 65536)
        if packet[0] >> 4 == 4 and random.random() >= LOSS:
            held.append((time.monotonic() + DELAY, packet[:12] + packet[16:20] + packet[12:16] + packet[20:]))
    while held and held[0][0] <= time.monotonic():
        os.write(tun, held.popleft()[1])
sys.exit(command.returncode)
