def test_probes_need_no_token(server):
    http = server.http("")
    assert http.get("/healthz").json() == http.get("/readyz").json() == {"status": "ok"}
    assert 'route="/healthz",status="200"} 1.0' in http.get("/metrics").text
    assert http.get("/openapi.json").json()["info"]["title"] == "memory-interop"


def test_a_server_that_lost_its_log_is_alive_but_not_ready(server):
    server.store.close()
    assert server.http("").get("/healthz").status_code == 200
    answer = server.http("").get("/readyz")
    assert (answer.status_code, answer.json()["code"]) == (503, "store_unavailable")
    assert "memory.db" not in answer.text


def test_an_unknown_path_is_closed_too(server):
    assert server.http("").get("/v1/later").status_code == 401
    assert server.http().get("/v1/later").json()["code"] == "no_such_route"
