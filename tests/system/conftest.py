import pytest

from harness import Cluster
from jobs import Job, Relay


@pytest.fixture
def make_cluster(tmp_path):
    """make_cluster(size, *options) gives a cluster that is not yet started, and stops it later."""
    made = []

    def make(size, *options):
        directory = tmp_path / f"cluster{len(made)}"
        directory.mkdir()
        made.append(Cluster(directory, size, options))
        return made[-1]

    yield make
    for cluster in made:
        for node in cluster.nodes:
            if node.log_path.exists():
                print(f"--- log of {node.name}\n{node.log()[-6000:]}")
        cluster.close()


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(3).start()


@pytest.fixture(params=["central,bully", "ricart-agrawala,ring", "token-ring,bully", "voting,ring"])
def algorithms(request):
    """Options for each mutex algorithm, and each election."""
    mutex, election = request.param.split(",")
    return ["--mutex", mutex, "--election", election]


@pytest.fixture
def any_cluster(make_cluster, algorithms):
    return make_cluster(3, *algorithms).start()


@pytest.fixture
def single(make_cluster):
    return make_cluster(1).start()


@pytest.fixture
def spawn(tmp_path):
    """spawn(cluster, *args) runs baton in the background, in tmp_path, and kills it later."""
    jobs = []

    def start(cluster, *args, **options):
        jobs.append(Job(options.pop("env", cluster.env), tmp_path, args, **options))
        return jobs[-1]

    yield start
    for job in jobs:
        job.close()


@pytest.fixture
def make_relay():
    relays = []

    def make(node):
        relays.append(Relay(node))
        return relays[-1]

    yield make
    for relay in relays:
        relay.close()
