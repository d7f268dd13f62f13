"""A server that fails gives the right bytes in the end, or one sentence. Secrets stay secret."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time

import pytest
import torch
from conftest import FIXTURES, Mount, run, said
from safetensors.torch import save_file
from with_torch import raw

pytest_plugins = ["with_servers"]

STATE = {key: torch.arange(1 << 20) + ord(key) for key in "abcde"}


@pytest.fixture
def model(web, tmp_path):
    """A file of 40 MiB in a folder of its own, as its path below the server's root."""
    folder = web.root / tmp_path.name
    folder.mkdir()
    save_file(STATE, folder / "m.safetensors")
    os.utime(folder / "m.safetensors", (1, 1))
    yield f"{folder.name}/m.safetensors"
    shutil.rmtree(folder)


@pytest.fixture
def mounted(tmp_path):
    yield lambda address, options="": Mount(address, tmp_path / "mnt", options)
    subprocess.run(["fusermount3", "-uqz", tmp_path / "mnt"], check=False)


def sentence(command, cwd=None):
    (line,) = said(command, cwd, code=2).splitlines()
    return line


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("fault", ["503 2", "429 1", "444 2", "cut 4"])
def test_a_passing_fault_is_retried(web, model, fault):
    web.set("fault", fault)
    assert said(f"ckptfs diff {web.url}/files/{model} {web.root}/{model}") == ""
    requests = web.requests()
    if fault.startswith("429"):
        assert requests[0]["status"] == 429 and requests[1]["end"] - requests[0]["end"] > 0.95


def test_the_retries_have_a_bound(web, model, monkeypatch):
    command = f"ckptfs ls {web.url}/files/{model}"
    web.set("wait", 3600)
    web.set("fault", "429 99")
    assert "the server asks for a wait of 3600 s" in sentence(command) and len(web.requests()) == 1
    monkeypatch.setenv("CKPTFS_TIMEOUT", "0.5")
    web.set("fault", "503 99")
    assert "after 3 tries: the server is busy or failing (HTTP 503)" in sentence(command)
    web.set("fault", "stall 99")
    assert "after 2 tries: the server sent nothing for 0.5 s" in sentence(command)


def test_an_expired_redirect_is_followed_anew(web, model, mounted):
    m = mounted(f"hf://test/{model}")
    assert m.read("b") == raw(STATE["b"])
    web.set("signature", 1)
    web.requests()
    assert m.read("d") == raw(STATE["d"])
    assert [each["status"] for each in web.requests()] == [403, 302, 206]


def test_each_refusal_is_one_sentence(web, model, monkeypatch):
    for address, why in (
        (f"{web.url}/files/none.pt", "the server has no such file (HTTP 404)"),
        (f"{web.url}/password/{model}", "refuses access (HTTP 401); a password goes in"),
        (f"{web.url}/whole/{model}", "does not send ranges"),
        (f"{web.url}/circle/a", "redirects more than 10 times"),
        (f"{web.secure_url}/away/{model}", "from HTTPS to an address that is not secure"),
        (f"{web.url.replace('http', 'https')}/a", "cannot be reached"),
        ("hf://test/all@none", "(HTTP 404) with 'RevisionNotFound'"),
        ("hf://test/all/torch/stat.pt", "did you mean 'state.pt'?"),
    ):
        assert why in sentence(f"ckptfs ls {address}")
    assert said(f"ckptfs check {web.url}/whole/all/torch/state.pt") == ""
    assert "no ETag or date" in said(f"ckptfs ls {web.url}/undated/{model}")
    web.set("token", "hidden")
    for address in "hf://test/all", f"hf://test/{model}":
        assert "(HTTP 401) with 'GatedRepo'; check the" in sentence(f"ckptfs ls {address}")
    monkeypatch.setenv("CURL_CA_BUNDLE", "/etc/ssl/certs/ca-certificates.crt")
    assert "certificate is not trusted" in sentence(f"ckptfs ls {web.secure_url}/files/{model}")


def test_a_bucket_checks_the_signature(bucket, monkeypatch):
    assert "no such file (HTTP 404) with 'NoSuchBucket'" in sentence("ckptfs ls s3://none/a.pt")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hidden")
    why = sentence("ckptfs ls s3://test/all/torch/state.pt")
    assert "with 'SignatureDoesNotMatch'; check AWS_ACCESS_KEY_ID" in why and "hidden" not in why
    for name in "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID":
        monkeypatch.delenv(name)
    assert "set AWS_ACCESS_KEY_ID" in sentence("ckptfs ls s3://test/all/")


@pytest.mark.parametrize("base", ["{}/files/all", "hf://test/all"], ids=["web", "hub"])
def test_a_failure_is_never_taken_for_a_file_that_is_not_there(web, base, tmp_path):
    """Each request in turn is refused, in a way that is not retried."""
    command = f"ckptfs convert {base.format(web.url)}/paddle2/net/model.pdiparams out.pt"
    run(f"{command}; rm out.pt", tmp_path)
    for number in range(len(web.requests())):
        web.set("fault", f"501 1 after {number}")
        assert "(HTTP 501)" in sentence(command, tmp_path) and not os.listdir(tmp_path)


def replace(path):
    save_file({key: -tensor for key, tensor in STATE.items()}, path.with_suffix(".new"))
    path.with_suffix(".new").rename(path)


@pytest.mark.parametrize("how", ["web", "removed", "s3"])
def test_a_file_that_changes_is_stale(web, model, mounted, how, request):
    path = web.root / model
    bucket = request.getfixturevalue("bucket") if how == "s3" else None
    if bucket:
        bucket.upload(path.parent, "test/changing")
    m = mounted("s3://test/changing" if bucket else f"{web.url}/files/{model}", "direct_io")
    assert m.read("b") == raw(STATE["b"])
    if how == "removed":
        path.unlink()
    else:
        replace(path)
    if bucket:
        bucket.upload(path.parent, "test/changing")
    for key in "d" if how == "removed" else "db":
        with pytest.raises(OSError) as caught:
            m.read(key)
        assert caught.value.errno == errno.ESTALE
    assert ("no such file" if how == "removed" else "has changed on") in m.text(".ckptfs/log")


def test_a_file_that_is_overwritten_during_one_answer_is_stale(web, model):
    command = ["ckptfs", "cat", f"{web.url}/slow/{model}", "params/c"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as cat:
        got = cat.stdout.read(1 << 20)
        with open(web.root / model, "r+b") as file:
            file.seek(16 << 20)
            file.write(b"x" * (9 << 20))
        got += cat.stdout.read()
        assert b"has changed on the server" in cat.stderr.read()
    assert cat.returncode == 2 and raw(STATE["c"]).startswith(got)


def test_a_mount_keeps_to_the_commit_that_it_opened(web, model, mounted):
    m, later = mounted(f"hf://test/{model}"), web.root / model.replace("/", ".abc/")
    later.parent.mkdir()
    replace(later)
    web.set("commit", "abc")
    web.set("signature", 1)
    assert m.read("d") == raw(STATE["d"])
    run(f"ckptfs diff hf://test/{model} {later}")
    later.unlink()


@pytest.mark.parametrize(
    ("command", "after"), [("ls {}", 0), ("convert {} out.pt", 1), ("extract {} out", 1)]
)
def test_ctrl_c_ends_a_command_during_a_stall(web, model, command, after, tmp_path, monkeypatch):
    monkeypatch.setenv("CKPTFS_TIMEOUT", "600")
    web.set("fault", f"stall 99 after {after}")
    words = command.format(f"{web.url}/files/{model}").split()
    with subprocess.Popen(["env", "--default-signal", "ckptfs", *words], cwd=tmp_path) as process:
        wait_for(lambda: web.stalled)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert not os.listdir(tmp_path)


def test_ctrl_c_ends_a_mount_that_is_still_loading(web, model, tmp_path, monkeypatch):
    monkeypatch.setenv("CKPTFS_TIMEOUT", "600")
    web.set("fault", "stall 99")
    command = ["env", "--default-signal", "ckptfs", f"{web.url}/files/{model}", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_for(lambda: web.stalled)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)  # the daemon has the pipe too


@pytest.mark.parametrize("options", ["", "direct_io", "output=$OUT,batch"])
def test_a_stall_holds_up_only_its_reader(web, model, mounted, options, tmp_path, monkeypatch):
    monkeypatch.setenv("CKPTFS_TIMEOUT", "600")
    m = mounted(f"{web.url}/files/{model}", options.replace("$OUT", f"{tmp_path}/out"))
    readers = []
    for path in "params/b", "params/d", ".stats/e":
        if not readers:
            web.set("fault", "stall 99")
        readers.append(subprocess.Popen(["cat", m.dir / path], stdout=subprocess.DEVNULL))
        wait_for(lambda: web.stalled >= len(readers))
    m.sh("timeout 60 ls -l params; timeout 60 ckptfs status .")
    readers[0].terminate()
    assert readers[0].wait(60) == -signal.SIGTERM
    run(f"timeout 60 ckptfs umount {'--discard' * ('output' in options)} {m.dir}")
    assert [reader.wait(60) for reader in readers[1:]] == [1, 1]


def test_a_token_goes_only_to_the_hub(web, model, mounted, monkeypatch, tmp_path):
    web.set("token", "hidden")
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text("hidden\r\n")
    run("ckptfs check hf://test/all/torch/shards")
    monkeypatch.setenv("HF_HOME", "/nonexistent")
    monkeypatch.setenv("HF_TOKEN", "hidden")
    m = mounted(f"hf://test/{model}")
    assert m.read("c") == raw(STATE["c"])
    sent = {(each["host"], each["authorization"]) for each in web.requests()}
    assert sent == {("127.0.0.1", "Bearer hidden"), ("127.0.0.2", "")}
    run(f"ckptfs ls {web.url}/files/{model}")
    assert not any(each["authorization"] for each in web.requests())
    web.set("token", "another")
    web.set("signature", 1)
    m.sh("cat params/e", code=1)
    shown = m.sh("ckptfs status .; cat .ckptfs/log /proc/mounts")
    assert "refuses access" in shown and "hidden" not in shown


@pytest.mark.parametrize("form", ["user:hidden@{}/password/{}", "{}/signed/{}?signature=hidden"])
def test_a_secret_in_an_address_is_never_shown(web, form, mounted, tmp_path):
    def address(name):
        return "http://" + form.format(web.url.removeprefix("http://"), f"all/{name}")

    index, onnx = address("torch/shards/model.safetensors.index.json"), address("onnx/net.onnx")
    m = mounted(index)
    shown = m.sh("ckptfs status .; cat .ckptfs/log; grep ckptfs /proc/mounts")
    assert "index.json " in shown
    for command in (
        f"ls {address('none.pt')}",
        f"ls {address('torch/')}",
        f"diff {index} {onnx}",
        f"graph {index}",
        f"prune {onnx}",
        f"edit {onnx} -- true",
        f"convert {onnx} x.pt --names-from {index}",
        f"convert {onnx} {index}",
        f"convert {onnx} x.pdiparams --program {index}",
        f"status {index}",
        f"ls {onnx} {index}",
        f"ls {index.replace('//', '/')}",
        f"umount {index}",
        f"{index} {index}",
    ):
        shown += run(f"set -f; ckptfs {command} 2>&1 || true", tmp_path)
    assert "hidden" not in shown


def test_a_password_does_not_follow_a_redirect(web, model):
    run(f"ckptfs ls {web.url.replace('//', '//user:hidden@')}/away/{model}")
    sent = [(each["host"], bool(each["authorization"])) for each in web.requests()]
    assert sent == [("127.0.0.1", True), ("127.0.0.2", False)]


@pytest.mark.parametrize(
    "name", ["../m.safetensors", "/files/m.safetensors", "{}/files/a", "%2e%2e/x"]
)
def test_an_index_leads_nowhere_else(web, model, name):
    index = (web.root / model).parent / "inner/a.index.json"
    index.parent.mkdir()
    index.write_text(json.dumps({"weight_map": {"a": name.format(web.url)}}))
    folder = f"/files/{index.parent.relative_to(web.root)}/"
    why = said(f"ckptfs ls {web.url}{folder}a.index.json", code=1)
    assert ("is missing" if "%" in name else "would lie outside") in why
    assert {each["uri"] for each in web.requests()} <= {
        f"{folder}a.index.json",
        f"{folder}%252e%252e/x",
    }


def test_an_uploaded_journal_is_not_passed_over(web):
    shutil.copytree(FIXTURES.parents[1] / "tests/kept/journal-1", web.root / "cut")
    assert "a commit is unfinished" in sentence("ckptfs ls hf://test/cut/a.safetensors")


def test_a_page_in_place_of_a_file_is_not_taken_for_it(web, model, mounted, tmp_path):
    assert (
        said(f"ckptfs diff {web.url}/pages/all/paddle3/net/model.pdiparams {FIXTURES}/paddle3/net")
        == ""
    )
    run(
        f"ckptfs convert {web.url}/pages/all/torch/shards/model.safetensors.index.json out/",
        tmp_path,
    )
    assert os.listdir(tmp_path / "out") == ["model.safetensors"]
    m, path = mounted(f"{web.url}/pages/{model}", "direct_io"), web.root / model
    path.rename(path.with_suffix(".away"))
    m.sh("cat params/c", code=1)
    assert "a web page in its place" in m.text(".ckptfs/log")
    path.with_suffix(".away").rename(path)
    wait_for(
        lambda: subprocess.run(["cat", m.dir / "params/c"], capture_output=True).returncode == 0
    )
    assert m.read("c") == raw(STATE["c"])


def test_a_file_that_is_denied_is_not_passed_over(web):
    net, shards = "all/paddle2/net/model", "all/torch/shards/model"
    for denied, address in (
        ("model.pdiparams", f"hf://test/{net}.pdiparams"),
        ("model.pdiparams", f"{web.url}/files/{net}.pdmodel"),
        ("2-of-00003.safetensors", f"{web.url}/files/{shards}.safetensors.index.json"),
        ("__1_0.distcp", f"{web.url}/files/all/spread-torch/dcp/"),
    ):
        web.set("denied", denied)
        for command in "ls", "check":
            assert "(HTTP 403)" in sentence(f"ckptfs {command} {address}")
    web.set("denied", "model.pdmodel")
    assert "is taken to be absent" in said(f"ckptfs ls {web.url}/files/{net}.pdiparams")


def test_a_conversion_that_cannot_have_a_companion_writes_nothing(web, tmp_path):
    folder = shutil.copytree(FIXTURES / "torch/shards", web.root / "accompanied")
    run("echo {} | tee config.json tokenizer.json", folder)
    web.set("denied", "tokenizer.json")
    assert "tokenizer.json" in sentence("ckptfs convert hf://test/accompanied out/", tmp_path)
    assert not os.listdir(tmp_path)


def test_an_unmount_that_discards_ends_a_commit_that_waits(
    web, model, mounted, tmp_path, monkeypatch
):
    monkeypatch.setenv("CKPTFS_TIMEOUT", "600")
    m = mounted(f"{web.url}/files/{model}", f"output={tmp_path}/out")
    web.set("fault", "stall 99")
    m.sh("mv params/a params/z")
    wait_for(lambda: web.stalled)
    run(f"timeout 60 ckptfs umount --discard {m.dir}")
    assert os.listdir(tmp_path) == ["mnt"]
