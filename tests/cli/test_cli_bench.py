"""bench and doctor, on the host and on the fake runtimes. No test here judges a time."""

import json
import random
import resource
import signal
import struct
import subprocess
import time

import pytest

from cli_support import BUILT_TESTS, DAMAGE, FAILURE, PROGRAM, USAGE, run, run_json

GEOMETRIES = ["hybrid", "paged", "small-pages", "heads"]
TRIPS = ["link", "ram", "capped", "copy", "direct", "serial", "per-page"]
FAKE_LIBRARIES = f"{BUILT_TESTS}/runtime/fake/cuda:{BUILT_TESTS}/cli"
FAKE_CUDA = {"LD_LIBRARY_PATH": FAKE_LIBRARIES, "FAKE_GPU_AUDIT": 1}
FAKE_HIP = {**FAKE_CUDA, "LD_LIBRARY_PATH": f"{BUILT_TESTS}/runtime/fake/hip7"}


def bench(*words, backend="host", **options):
    return run_json("bench", "--quick", "--backend", backend, *words, **options)


def by_case(rows):
    return {(row["geometry"], row["case"]): row for row in rows}


@pytest.mark.parametrize(("backend", "env"), [("host", {}), ("cuda", FAKE_CUDA)])
def test_every_case_is_measured_and_verified(backend, env):
    listed = bench(backend=backend, env=env)
    assert all(row["verified"] is True for row in listed)
    rows = by_case(listed)
    for geometry in GEOMETRIES:
        for name in TRIPS + ["batch"] * (backend == "cuda"):
            for way in ("park", "resume"):
                row = rows[geometry, f"{name}-{way}"]
                assert row["gb_per_s"] == pytest.approx(row["bytes"] / row["ms"] / 1e6, 1e-3)
                assert row["link_ratio"] * row["link_gb_per_s"] == pytest.approx(
                    row["gb_per_s"], 1e-3
                )
    assert rows["paged", "serial-park"]["link_gb_per_s"] == rows["paged", "link-park"]["gb_per_s"]
    assert rows["paged", "ram-park"]["bytes"] == 64 * 2048 * 32768 // 128
    assert rows["hybrid", "next-turn"]["new_rows_ratio"] == pytest.approx(1, 0.1)
    assert rows["hybrid", "next-turn"]["checkpoints"] == pytest.approx(1, 0.01)
    assert rows["hybrid", "first-park"]["fresh_heap_ratio"] > 0
    assert rows["hybrid", "two-way"]["bytes"] == 2 * rows["hybrid", "ram-park"]["bytes"]
    assert rows["hybrid", "find"]["gb_per_s"] is None
    assert rows["one-region", "find-many-shared"]["conversations"] == 300
    for name in ("memory", "memory-mixed"):
        assert rows["one-region", name]["peak_rss_bytes"] > 4 << 20
    if backend == "cuda":
        assert rows["hybrid", "no-kernel-park"]["packed_share"] == 0
        assert rows["hybrid", "products-park"]["product_time_ratio"] > 0
        assert rows["hybrid", "products-resume"]["raw_gb_per_s"] > 0


def test_the_disk_cases_leave_the_folder_as_it_was(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    cases = "disk,disk-behind,disk-turns,disk-shared,disk-many,disk-durable,disk-encrypted"
    listed = bench("--dir", tmp_path, "--case", cases)
    assert all(row["verified"] for row in listed)
    rows = by_case(listed)
    for ours, raw in [("disk-park", "disk-raw-write"), ("disk-resume", "disk-raw-read")]:
        ratio = rows["paged", ours]["gb_per_s"] / rows["paged", raw]["gb_per_s"]
        assert rows["paged", ours]["disk_ratio"] == pytest.approx(ratio, 1e-3)
    for step in ("wait", "park", "resume"):
        row = rows["paged", f"disk-encrypted-{step}"]
        assert row["clear_ratio"] == pytest.approx(row["gb_per_s"] / row["clear_gb_per_s"], 1e-3)
    assert rows["hybrid", "disk-behind"]["disk_off_ratio"] > 0
    assert rows["one-region", "disk-turns"]["written_ratio"] >= 1
    assert rows["one-region", "disk-turns"]["parked_again_bytes"] == 0
    assert 1 <= rows["one-region", "disk-shared"]["stored_ratio"] < 1.2
    assert rows["one-region", "disk-many-open"]["objects"] >= 200
    assert rows["one-region", "disk-durable"]["parks_per_s"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_file_of_state_is_compressed_as_the_type_that_it_is_given(tmp_path):
    gauss = random.Random(1).gauss
    state = tmp_path / "state"
    state.write_bytes(b"".join(struct.pack("<f", gauss(0, 1))[2:] for _ in range(1 << 19)))

    def ratio(*words):
        picks = ["--case=disk", "--geometry=heads", "--dir", tmp_path]
        rows = bench(*picks, "--state", state, *words)
        assert all(row["verified"] for row in rows)
        return by_case(rows)["heads", "disk-park"]["raw_over_stored"]

    assert ratio() > 1.4
    assert ratio("--no-compression") == ratio("--type=unknown") <= 1


def test_an_interrupt_ends_the_json_and_removes_the_files(tmp_path):
    words = ["bench", "--quick", "--backend=host", "--case=disk", "--repeat=200", "--json"]
    with subprocess.Popen([PROGRAM, *words, "--dir", tmp_path], stdout=subprocess.PIPE) as process:
        first = process.stdout.readline()
        while not list(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
        rows = json.loads(first + process.stdout.read())
    assert process.returncode == -signal.SIGTERM
    assert rows[0]["case"] == "link-park"
    assert not list(tmp_path.iterdir())


def test_cases_and_geometries_can_be_picked():
    text = run("bench", "--quick", "--backend=host", "--case=find", "--geometry=heads").stdout
    assert [line.split()[:2] for line in text.splitlines()] == [
        ["GEOMETRY", "CASE"],
        ["heads", "link-park"],
        ["heads", "link-resume"],
        ["heads", "find"],
    ]


@pytest.mark.parametrize("fault", ["flip", "skip"])
def test_a_resume_that_is_wrong_in_one_byte_or_does_nothing_is_caught(fault):
    env = {"LD_PRELOAD": BUILT_TESTS / "cli/libfaulty_resume.so", "FAULTY_RESUME": fault}
    rows = bench("--case", "ram,next-turn,find", "--geometry", "hybrid", env=env, code=DAMAGE)
    assert [row["case"] for row in rows if row["verified"]] == ["link-park", "link-resume"]
    assert len(rows) == 6


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--backend", "metal"], "choose from cuda,hip,host"),
        (["--geometry", "hybrid,tall"], 'no "tall"'),
        (["--case", "ram,"], 'no ""'),
        (["--case", "disk"], "needs --dir"),
        (["--repeat", "0"], "--repeat"),
        (["--divide", "3"], "power of two"),
        (["--device", "64"], "--device"),
        (["--type", "bf16"], 'no "bf16"'),
        (["--state", __file__], "from 1 MiB to 1 GiB"),
    ],
)
def test_a_bad_choice_is_refused(words, cause):
    assert cause in run("bench", *words, code=USAGE).stderr


def test_a_small_machine_gets_a_smaller_run_or_a_clear_failure():
    words = ["bench", "--backend=host", "--case=ram", "--geometry=small-pages", "--json"]
    env = {"LD_PRELOAD": BUILT_TESTS / "cli/libsmall_machine.so", "SMALL_MACHINE_MIB": 256}
    done = run(*words, env=env)
    assert "1/64 of its size" in done.stderr
    assert by_case(json.loads(done.stdout))["small-pages", "ram-park"]["bytes"] == (1 << 30) // 64
    done = run(*words, env={**env, "SMALL_MACHINE_MIB": 64}, code=FAILURE)
    assert "too little memory" in done.stderr


def test_memory_that_the_system_refuses_is_a_clear_failure():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    done = run("bench", "--backend=host", "--case=ram", code=FAILURE, preexec_fn=limit)
    assert "try --divide or --quick" in done.stderr


def test_a_missing_device_or_folder_is_a_clear_failure(tmp_path):
    words = ["bench", "--quick", "--case=disk", "--dir", tmp_path / "typo"]
    assert "No such file" in run(*words, "--backend=host", code=FAILURE).stderr
    done = run("bench", "--quick", "--case=link", "--device=9", env=FAKE_CUDA, code=FAILURE)
    assert "no device 9" in done.stderr


def test_doctor_finds_devices_and_the_limit_on_pinning():
    env = {**FAKE_CUDA, "FAKE_GPU_DEVICES": 2, "FAKE_GPU_PINNED_MIB": 64}
    backends = {each["name"]: each for each in run_json("doctor", env=env)["backends"]}
    assert backends["host"]["available"] and backends["cuda"]["available"]
    assert [device["ordinal"] for device in backends["cuda"]["devices"]] == [0, 1]
    assert backends["cuda"]["pinning"]["pinned_bytes"] == 64 << 20
    assert backends["cuda"]["pinning"]["refusal"]
    assert "pinned 32.0 MiB of the 32.0 MiB" in run("doctor", "--pin", "32M", env=env).stdout


def test_doctor_and_bench_work_on_hip():
    (hip,) = [
        each for each in run_json("doctor", env=FAKE_HIP)["backends"] if each["name"] == "hip"
    ]
    assert hip["available"] and hip["pinning"]["pinned_bytes"] > 0
    rows = bench("--case", "link,ram", backend="hip", env=FAKE_HIP)
    assert rows and all(row["verified"] for row in rows)


def test_doctor_says_why_a_back_end_is_unavailable(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    env = {"LD_LIBRARY_PATH": tmp_path}
    (cuda,) = [each for each in run_json("doctor", env=env)["backends"] if each["name"] == "cuda"]
    assert not cuda["available"]
    assert "libcuda.so.1" in cuda["problem"]
    assert f"cuda: unavailable\n  {cuda['problem']}\n" in run("doctor", env=env).stdout
    assert (
        cuda["problem"] in run("bench", "--quick", "--backend=cuda", env=env, code=FAILURE).stderr
    )
