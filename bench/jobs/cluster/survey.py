"""Prints the cluster's hosts as JSON. It is its own process, so that no page imports Ray."""

from msgspec.structs import replace

from bench.core.errors import SizeupError
from bench.core.hosts import Survey
from bench.core.run import to_json
from bench.jobs.cluster.connection import connected, hosts, stopped_hosts, work_by_node


def survey() -> Survey:
    try:
        with connected():
            found, work = [*hosts(), *stopped_hosts()], work_by_node()
    except SizeupError as error:
        return Survey(problem=str(error))
    return Survey(tuple(replace(host, work=tuple(work.get(host.node, ()))) for host in found))


if __name__ == "__main__":
    print(f"\n{to_json(survey())}", flush=True)
