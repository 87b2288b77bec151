"""What holds for the public HTTP API as a whole: bodies, the language of errors, and the OpenAPI document."""

import json

import pytest

HOOK_TOKEN = "hook-token-0123456789"
BODIES = {
    "/v1/responses": {"input": "你好"},
    "/v1/chat/completions": {"messages": [{"role": "user", "content": "你好"}]},
    "/api/memory/search": {"query": "你好"},
}


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("media_type", [None, "application/x-www-form-urlencoded", "application/json"])
async def test_json_is_read_whatever_its_content_type_and_with_a_bom(gateway, path, media_type):
    body = json.dumps(BODIES[path], ensure_ascii=False).encode("utf-8-sig")
    headers = {"Content-Type": media_type} if media_type else {}
    response = await gateway.http.post(path, content=body, headers=headers)
    assert response.status_code == 200, response.text


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("body", [b"", b"{", b"null", b"[]", b"\xff"])
async def test_a_body_that_is_no_object_gets_a_400_in_openais_shape(gateway, path, body):
    response = await gateway.http.post(path, content=body, headers={"Content-Type": "application/json"})
    error = response.json()["error"]
    assert (response.status_code, error["type"], error["param"]) == (400, "invalid_request_error", None)


async def test_an_endpoint_that_is_off_says_so_before_it_judges_the_body(gateway):
    gateway.configure(gateway={"http": {"endpoints": {"responses": {"enabled": False}}}})
    assert (await gateway.http.post("/v1/responses", content=b"{")).status_code == 404


@pytest.mark.parametrize("text", ["", '{"b":  1}', "{not json"])
async def test_a_hook_takes_its_body_as_text_even_under_the_name_of_json(gateway, text):
    gateway.configure(hooks={"bell": {"token": HOOK_TOKEN}})
    headers = {"Authorization": f"Bearer {HOOK_TOKEN}", "Content-Type": "application/json"}
    call_id = (await gateway.http.post("/hooks/bell", content=text, headers=headers)).json()["id"]
    stored = [record.event for record in await gateway.records("in.hook.>")]
    assert [event.text for event in stored if event.id == call_id] == [text]


async def test_a_chinese_home_words_errors_in_chinese_and_keeps_their_codes(gateway):
    gateway.configure(language="zh")
    response = await gateway.post("你好", previous_response_id="resp_none")
    assert response.json()["error"] == {
        "message": "没有响应 'resp_none'，它的会话可能已被遗忘。",
        "type": "invalid_request_error",
        "param": "previous_response_id",
        "code": "previous_response_not_found",
    }


async def test_the_document_names_each_paths_token_body_and_errors(gateway):
    paths = (await gateway.http.get("/openapi.json")).json()["paths"]
    operations = {path: operation for path, methods in paths.items() for operation in methods.values()}
    tokens = {
        path: [name for each in op.get("security", ()) for name in each] for path, op in operations.items()
    }
    assert tokens == {"/healthz": [], "/readyz": [], "/hooks/{name}": ["hookToken"]} | {
        path: ["gatewayToken"]
        for path in (
            *BODIES,
            "/v1/responses/{response_id}",
            "/v1/responses/{response_id}/cancel",
            "/v1/models",
            "/v1/models/{name}",
        )
    }
    for path in BODIES:
        assert "$ref" in operations[path]["requestBody"]["content"]["application/json"]["schema"]
    # Only a turn can reach a limit. Invalid input is a 400.
    assert [path for path, op in operations.items() if "422" in op["responses"]] == list(BODIES)[:2]
