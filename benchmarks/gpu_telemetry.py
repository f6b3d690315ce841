"""Checks the NVML code on a real card under a PyTorch load, beside nvidia-smi and CUDA.

python -m benchmarks.gpu_telemetry        (needs torch with CUDA)
"""

import subprocess
import sys
import time
from threading import Event

from msgspec.structs import replace

from bench.core import hardware
from bench.measure import gpu
from bench.measure.telemetry import Sampler

LOAD = """
import time, torch
free, total = torch.cuda.mem_get_info()
print(f"CUDA sees {total / 2**30:.2f} GiB, {free / 2**30:.2f} free", flush=True)
held = torch.empty(8 * 2**30, dtype=torch.uint8, device="cuda")
matrix = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
while True:
    (matrix @ matrix).sum().item()
"""
FIELDS = "utilization.gpu,memory.used,power.draw,temperature.gpu,clocks_event_reasons.sw_power_cap"


def nvidia_smi():
    command = ["nvidia-smi", f"--query-gpu={FIELDS}", "--format=csv,noheader"]
    return subprocess.check_output(command, text=True).strip()


def main():
    cards = gpu.visible_cards()[:1]
    name = gpu.describe_cards(cards)
    print(f"{name} ({hardware.gpu_name(name)}), driver {cards[0].driver}")
    print("by UUID:", gpu.select_cards(cards, cards[0].uuid[:12]) == cards)
    idle = gpu.read_cards(cards)
    print("idle:", idle, "| nvidia-smi:", nvidia_smi())
    print("usable and free GiB:", gpu.usable_and_free_gib(cards[0]))
    print("share:", gpu.memory_share(cards), "| warning:", gpu.busy_warning(cards))
    load = subprocess.Popen([sys.executable, "-c", LOAD], stdout=subprocess.PIPE, text=True)
    try:
        print(load.stdout.readline().strip())
        time.sleep(5)
        with Sampler(cards, None) as sampler:
            time.sleep(20)
            print("nvidia-smi under load:", nvidia_smi())
        seen = sampler.telemetry((0, 20))
        span_s = seen.samples[-1].at_s - seen.samples[0].at_s
        print("loaded:", replace(seen, samples=()))
        print(f"energy ÷ time: {seen.energy_j / span_s:.0f} W")
        print("share:", gpu.memory_share(cards), "| warning:", gpu.busy_warning(cards))
    finally:
        load.kill()
    killed = time.monotonic()
    released = gpu.wait_for_release(cards, idle.memory_gib, Event())
    print(f"released: {released} after {time.monotonic() - killed:.1f} s")


if __name__ == "__main__":
    main()
