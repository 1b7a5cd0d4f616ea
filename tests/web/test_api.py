import json
import subprocess
import sys
from pathlib import Path

import pytest

from cytoarchive.web.access import MAX_SESSIONS_PER_USER, Sessions, new_users
from tests.serving import Served, eventually


def sql(served, query, **more):
    return served.http.post("/api/sql", json={"query": query, **more})


def test_every_route_but_health_needs_the_token(served):
    paths = served.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    routes += [
        ("get", path) for path in ("/", "/static/app.js", "/openapi.json", "/api/info?token=x")
    ]
    for client in (served.client(), served.client("wrong")):
        assert {client.request(*route).status_code for route in routes} == {401}
        assert client.get("/health").json() == {"status": "ok"}
    assert served.url.startswith("http://127.0.0.1:") and served.token not in served.log


def test_the_token_is_exchanged_for_a_cookie(served):
    browser = served.client()
    answer = browser.get(served.address)
    assert answer.headers["location"] == "/" and "httponly" in answer.headers["set-cookie"].lower()
    assert served.token not in answer.headers["set-cookie"]
    assert browser.get("/api/info").json()["user"] == "owner"
    for foreign in (
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert (
            browser.post("/api/sql", json={"query": "SELECT 1"}, headers=foreign).status_code == 403
        )
    assert browser.get("/api/info", headers={"Host": "other.example"}).status_code == 400


def signed_in(served):
    browser = served.client()
    browser.get(served.address)
    return browser


def status_with(served, cookies):
    client = served.client()
    client.cookies = cookies
    return client.get("/api/info").status_code


def test_signing_out_ends_the_session_of_that_browser_only(served):
    leaving, staying = signed_in(served), signed_in(served)
    copied_cookies = dict(leaving.cookies)
    assert status_with(served, copied_cookies) == 200
    assert leaving.post("/api/logout").status_code == 200
    assert not leaving.cookies
    assert status_with(served, copied_cookies) == 401
    assert staying.get("/api/info").status_code == 200
    assert served.http.get("/api/info").status_code == 200


def test_signing_in_again_ends_the_earlier_session(served):
    browser = signed_in(served)
    earlier_cookies = dict(browser.cookies)
    browser.get(f"/?token={served.viewer_token}")
    assert browser.get("/api/info").json()["user"] == "viewer"
    assert status_with(served, earlier_cookies) == 401


def test_too_many_sessions_end_the_least_recently_used_of_the_same_user():
    sessions, (owner, viewer) = Sessions(), new_users()
    of_owner, active, idle = sessions.start(owner), sessions.start(viewer), sessions.start(viewer)
    later = []
    for _ in range(3 * MAX_SESSIONS_PER_USER):
        later.append(sessions.start(viewer))
        assert sessions.user(active) == viewer
    assert sessions.user(of_owner) == owner and sessions.user(idle) is None
    assert sum(bool(sessions.user(session)) for session in later) == MAX_SESSIONS_PER_USER - 1


def test_a_viewer_can_ask_but_not_change(served, study):
    viewer, files = served.client(served.viewer_token), {"files": study.files.unseen.read_bytes()}
    assert viewer.post("/api/lookup", files=files).status_code == 200
    assert {viewer.post(path, files=files).status_code for path in ("/api/add", "/api/gates")} == {
        403
    }
    assert (
        viewer.post("/api/sql", json={"query": "SELECT '=1' AS a", "format": "csv"}).text
        == "a\n'=1\n"
    )
    assert study.one("SELECT new_value FROM audit WHERE actor = 'viewer'") == "SELECT '=1' AS a"


def test_lookup_is_that_of_the_command_line(served, study):
    file = study.files.unseen
    ours = served.http.post("/api/lookup", files={"files": (file.name, file.read_bytes())}).json()
    printed = study.run("lookup", "archive", file, "--format", "json").stdout
    assert ours == json.loads(printed.replace(str(file), file.name))
    refused = served.http.post("/api/lookup", files={"files": ("a.fcs", b"Dear colleague")})
    assert refused.status_code == 400 and refused.json()["detail"].startswith("a.fcs: not an FCS")


def test_the_pages_get_notes_and_legends_from_the_service(served):
    found = served.http.get("/api/similar?id=sim01&k=60&display=true").json()
    pairs = zip(found["neighbors"], found["display"]["neighbors"], strict=True)
    shown = {neighbor["case_id"]: display for neighbor, display in pairs}
    assert shown["sim02"]["note"] == "same patient" and shown["sim03"]["note"] == ""
    assert shown["sim03"]["pairs"][0][0] == ["CD45", "SSC"]
    index = served.http.get("/api/map").json()[0]
    assert [entry["label"] for entry in index["legend"]] == ["B-ALL (31)", "Hematogones (23)"]
    assert index["symbols"].count(index["legend"][0]["symbol"]) == 31


def test_uploaded_tubes_of_one_name_keep_their_events(served, study):
    paths = study.files.unseen, study.drive / "chains.fcs"
    files = [("files", ("tube.fcs", path.read_bytes())) for path in paths]
    found = served.http.post("/api/lookup", files=files, data={"dots": True}).json()
    has_kappa = {
        name: any(axis["marker"] == "Kappa" for axis in dots["axes"])
        for name, dots in found["dots"].items()
    }
    assert has_kappa == {"tube.fcs": False, "tube.fcs (2)": True}


@pytest.mark.parametrize(
    "query, cause",
    [
        ("FROM range(200000)", "limit of 100,000 rows"),
        ("SELECT sum(hash(range)) FROM range(100000000000)", "limit of 2 s"),
        ("SELECT len(list(range)) FROM range(100000000)", "limit of"),
        ("SELECT repeat('x', 1000000) FROM range(100)", "limit of"),
        ("DELETE FROM stored.cases", "can only read"),
    ],
)
def test_limits_on_sql(served, query, cause):
    refused = sql(served, query)
    assert refused.status_code == 400 and cause in refused.json()["detail"]
    assert sql(served, "SELECT ? + 1 AS n", parameters=[1]).json() == [{"n": 2}]


def test_the_limit_on_uploads(served):
    request = served.http.build_request("POST", "/api/lookup", files={"files": bytes(2_100_000)})
    assert served.http.send(request).status_code == 413
    kind = {"Content-Type": request.headers["Content-Type"]}
    unsized = served.http.post("/api/lookup", content=iter([request.read()]), headers=kind)
    assert unsized.status_code == 413


def test_adding_by_name_and_as_a_job(lab):
    tokens = lab.file("tokens.toml", f'[write]\nAnn = "{"a" * 20}"\n')
    with Served(lab.archive.path, "--tokens", tokens) as served:
        tube = ("../../up.fcs", lab.tube("a").read_bytes())
        files = [("files", tube), ("cases", ("s.csv", "file,diagnosis\nup.fcs,AML\n"))]
        job = served.http.post("/api/add?wait=0", files=files).json()
        eventually(lambda: served.http.get(f"/api/jobs/{job['id']}").json()["state"] == "done")
        assert lab.rows("SELECT sample_id, diagnosis FROM cohort") == [("up", "AML")]
        assert lab.one("SELECT DISTINCT actor FROM audit") == "Ann"
        assert lab.run("add", "archive", lab.tube("b.fcs")).returncode == 0
        assert served.http.get("/api/similar?id=up").json()["neighbors"][0]["sample_id"] == "b"
        refused = served.http.post("/api/add", files={"files": ("c.fcs", b"x")})
        assert refused.status_code == 400 and refused.json()["outcomes"][0]["source"] == "c.fcs"


def test_schemathesis_finds_no_server_error(lab):
    lab.archive.add(lab.tube("0.fcs"), lab.tube("1.fcs"))
    with Served(lab.archive.path) as served:
        words = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{served.url}/openapi.json",
        ]
        words += ["-H", f"Authorization: Bearer {served.token}", "-c", "not_a_server_error"]
        words += ["-n", "15", "--seed", "0", "--phases", "fuzzing"]
        done = subprocess.run(words, capture_output=True, text=True, cwd=lab.root)
        assert done.returncode == 0, done.stdout + served.log[-3000:]


def test_diagnoses_and_the_vocabulary_are_served(served):
    shown = served.http.get("/api/diagnoses").json()
    [[n_cases]] = [row.values() for row in sql(served, "SELECT count(diagnosis) FROM cases").json()]
    assert sum(row["n_cases"] for row in shown["diagnoses"]) == n_cases > 0
    assert {term["text"]: term["meaning"] for term in shown["vocabulary"]}["CRh"] == "remission"
