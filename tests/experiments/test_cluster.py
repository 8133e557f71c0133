import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster
from support import small, wait_until

import sparsebandits as sb


def local_cluster(tmp_path, workers):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": str(tmp_path),
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    return LocalCluster(n_workers=workers, threads_per_worker=1, **options)


def test_a_cluster_gives_the_same_results_even_when_a_worker_is_killed(tmp_path):
    marker, here = tmp_path / "killed", os.getpid()

    class Saboteur(sb.Policy):
        def decide(self, offer):
            if os.getpid() != here and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return sb.Choice(sb.best_of(offer.dense().sum(axis=1).repeat(offer.arms // len(offer.rows))))

        def learn(self, example, reward):
            pass

    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{n % 7},{n % 2}\n" for n in range(50)))
    experiment = small(policies=["lints", Saboteur()])
    experiment["environments"].append({"type": "table", "path": tmp_path / "t.csv", "target": "y"})
    with local_cluster(tmp_path, 2) as cluster:
        remote = sb.run(experiment, scheduler=cluster.scheduler_address)
    assert marker.exists() and not remote.failures
    assert remote.rounds().equals(sb.run(experiment, jobs=1).rounds())


def test_a_scheduler_that_is_killed_stops_the_run_and_blames_no_trial(tmp_path):
    found = tmp_path / "scheduler.json"
    options = f"--host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0 --no-dashboard --scheduler-file {found}"
    quiet = {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    with contextlib.ExitStack() as held:
        scheduler = subprocess.Popen(
            [sys.executable, "-m", "distributed.cli.dask_scheduler", *options.split()], **quiet
        )
        held.callback(scheduler.kill)
        wait_until(lambda: found.exists() and found.read_text().endswith("}"))
        address, victim = json.loads(found.read_text())["address"], scheduler.pid
        options = f"{address} --host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-nanny --nthreads 1"
        held.callback(
            subprocess.Popen([sys.executable, "-m", "distributed.cli.dask_worker", *options.split()], **quiet).kill
        )
        here = os.getpid()

        class Saboteur(sb.Policy):
            def decide(self, offer):
                if os.getpid() != here:
                    os.kill(victim, signal.SIGKILL)
                return sb.Choice(sb.best_of(offer.dense().sum(axis=1)))

            def learn(self, example, reward):
                pass

        with pytest.raises(sb.InputError, match="scheduler went away"):
            sb.run(small(policies=[Saboteur()]), out=tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out" / "failures.json").exists()


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path):
    with socket.socket() as held:  # ours, and not listening
        held.bind(("127.0.0.1", 0))
        with pytest.raises(sb.InputError, match="Cannot reach"):
            sb.run(small(), out=tmp_path / "out", scheduler=f"tcp://127.0.0.1:{held.getsockname()[1]}")
    assert not (tmp_path / "out").exists()


def test_a_worker_of_another_revision_or_version_plays_no_part(tmp_path):
    changes = {
        "import sparsebandits.registry as r; r.REVISIONS['linucb'] = 7": "worker played linucb revision 7",
        "import sparsebandits as sb; sb.__version__ = '1.0.0'": "worker has sparsebandits 1.0.0",
    }
    with local_cluster(tmp_path, 1) as cluster, Client(cluster, set_as_default=False) as client:
        for code, message in changes.items():
            client.run(lambda code: exec(code, {}), code)
            with pytest.raises(sb.InputError, match=message):
                sb.run(small(policies=["linucb"]), out=tmp_path / "out", scheduler=cluster.scheduler_address)
    assert not list(tmp_path.glob("out/rounds/*"))
