"""The metrics, alerts and dashboard, against promtool and a Prometheus that scrapes a server."""

import json
import math
import re
import string
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import quantwire as qw

pytestmark = pytest.mark.slow

HERE = Path(__file__).resolve().parent
ALERTS = HERE.parents[1] / "deploy/monitoring/alerts.yaml"
DASHBOARD = json.loads(ALERTS.with_name("dashboard.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
}


def promtool(*arguments, given=None):
    subprocess.run(["promtool", *arguments], input=given, check=True)


def work(server):
    """Moves every kind of counter."""
    x = np.array([-99, 0, 99, np.nan], np.float32)
    with qw.Client(server.unix_address) as client:
        client.quantize(x, "int8", scale=0.1)
        with pytest.raises(qw.Error):
            client.quantize(x, "int8", scale=0)


@pytest.fixture(scope="module")
def ask(daemons, server, tmp_path_factory):
    """Asks the HTTP API of a Prometheus that has seen the server at work."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{daemons.free_port()}"
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [
            {"job_name": "quantwire", "static_configs": [{"targets": [server.http]}]}
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    daemons.start(
        "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    )

    def ask(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as response:
            return json.load(response)["data"]

    def counters_have_moved():
        work(server)
        return ask("query", query="changes(quantwire_nan_total[5m]) > 1")["result"]

    daemons.wait_until(counters_have_moved)
    return ask


def test_promtool_passes_the_metrics(server):
    work(server)
    with urllib.request.urlopen(f"http://{server.http}/metrics") as response:
        promtool("check", "metrics", given=response.read())


def test_every_alert_fires_when_it_should_and_only_then():
    cases = HERE / "alerts_test.yaml"
    promtool("test", "rules", cases)
    tested = set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert tested == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))


def test_alerts_read_only_series_that_a_server_has(ask):
    [group] = ask("rules")["groups"]
    for rule in group["rules"]:
        selectors = re.findall(r"\b(?:quantwire|grpc_server)_\w+(?:\{[^}]*\})?", rule["query"])
        assert selectors
        for selector in selectors:
            # A sound server has none of the codes that the alert on errors looks for.
            present = re.sub(r'grpc_code=~"[^"]*"', 'grpc_code="InvalidArgument"', selector)
            assert ask("query", query=present)["result"], selector


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_dashboard_query_returns_data(ask, query):
    query = string.Template(query).substitute(job=".+", instance=".+", __rate_interval="5m")
    values = [float(sample["value"][1]) for sample in ask("query", query=query)["result"]]
    assert any(map(math.isfinite, values))


def test_dashboard_variables_have_values(ask, server):
    found = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            match = {"match[]": series.replace("$job", ".+")}
            found[variable["name"]] = ask(f"label/{label}/values", **match)
    assert found == {"job": ["quantwire"], "instance": [server.http]}
