import asyncio
import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
import yaml
from helpers import ADULT, ROOT, people
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from pygments import lexers, token

import fairlogic
from fairlogic.editing.formatter import formatted
from fairlogic.language.diagnostics import Source

RULE_FILES = sorted([*ROOT.glob("examples/*/*.fl"), *ROOT.glob("models/*.fl")])
TABLES = {
    "plain": people(),
    "odd names": people().rename(
        columns={"sex": 'Sex "at\nbirth"', "hired": "decision", "race": "use", "w": "label"}
    ),
    "adult": pd.read_csv(ADULT, nrows=2000),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_first_policy_runs(name, files, cli):
    files({"data/d.csv": TABLES[name].to_csv(index=False)})
    assert cli("init", "data/d.csv").status == 0
    run = cli("check", "policy.fl", "--json")
    assert run.status != 2 and run.json["requirements"], run.err
    assert (cli("fmt", "--check", "policy.fl").status, cli("init", "data/d.csv").status) == (0, 2)


@pytest.mark.parametrize("path", RULE_FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_formatting_keeps_comments_and_is_idempotent_and_the_lexer_knows_every_token(path):
    text = path.read_text(encoding="utf-8")
    once = formatted(Source("a", text))
    assert (formatted(Source("a", once)), re.findall("#.*", once)) == (once, re.findall("#.*", text))
    assert token.Error not in {kind for kind, _ in lexers.get_lexer_by_name("fl").get_tokens(text)}


def test_the_formatter_command(files, cli):
    messy = '\n\n  # top\r\nlet  a=x=="#1"#why\r\n\r\n\r\n\r\nrequire a   # inner\r\n\t&b\r\n'
    files({"p.fl": messy, "bad.fl": "let ="})
    assert (cli("fmt", "--check", "p.fl").status, cli("fmt", "p.fl", "bad.fl").status) == (1, 2)
    assert Path("p.fl").read_bytes() == messy.encode()
    assert (cli("fmt", "p.fl").status, cli("fmt", "--check", "p.fl").status) == (0, 0)
    assert Path("p.fl").read_text() == '# top\nlet a = x == "#1"  #why\n\nrequire a   # inner\n    &b\n'


def test_a_session_with_the_language_server(files):
    text = 'data "d.csv"\nmodel "never-loaded.pkl"\nlet  f = sex == "😀" | sex == "Fe"\n'
    text += "report parity_gap(g) for g in race\n"
    uri = (files({"d.csv": people().to_csv(index=False)}) / "p.fl").as_uri()
    document = lsp.TextDocumentIdentifier(uri)

    async def session():
        client = LanguageClient("test", "1")
        published = asyncio.Queue()
        client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda given: published.put_nowait(given.diagnostics)
        )
        await client.start_io(sys.executable, "-m", "fairlogic", "lsp")
        await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
        client.text_document_did_open(
            lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "fairlogic", 1, text))
        )
        _, second = await published.get()
        assert (second.range.start, 'did you mean "F"' in second.message) == (lsp.Position(2, 30), True)
        for position, expected in (
            (lsp.Position(2, 17), {'"F"', '"M"'}),
            (lsp.Position(3, 9), {"skill", "impact_ratio"}),
        ):
            items = await client.text_document_completion_async(lsp.CompletionParams(document, position))
            assert expected <= {item.label for item in items}
        for column, expected in ((9, "gap(g, !g)"), (32, '"x"')):
            hover = await client.text_document_hover_async(lsp.HoverParams(document, lsp.Position(3, column)))
            assert expected in hover.contents.value
        options = lsp.DocumentFormattingParams(document, lsp.FormattingOptions(4, True))
        (edit,) = await client.text_document_formatting_async(options)
        assert edit.new_text == text.replace("let  f", "let f")
        mended = lsp.TextDocumentContentChangeWholeDocument(text.replace("😀", "M").replace('"Fe"', '"F"'))
        client.text_document_did_change(
            lsp.DidChangeTextDocumentParams(lsp.VersionedTextDocumentIdentifier(2, uri), [mended])
        )
        assert not await published.get()
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()

    asyncio.run(asyncio.wait_for(session(), 120))


def test_junit_notebooks_and_the_commit_hooks(files, cli):
    lines = (
        'require "<a>": rate(hired) >= 0\nrequire rate(hired) >= 1\nrequire rate(hired given age < 0) >= 0\n'
    )
    files({"d.csv": people().to_csv(index=False), "policy.fl": f'data "d.csv"\n{lines}'})
    assert cli("check", "policy.fl", "--junit", "r.xml").status == 1
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert ([suite.get(key) for key in ("tests", "failures", "errors")], suite[0].get("name")) == (
        ["3", "1", "1"],
        "<a>",
    )
    shown = fairlogic.load("policy.fl").check()._repr_html_()
    assert (len(ElementTree.fromstring(f"<div>{shown}</div>").findall("table")), "<a>" in shown) == (3, False)
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert [cli(*hook["entry"].split()[1:], *hook.get("args", ["policy.fl"])).status for hook in hooks] == [
        0,
        1,
    ]


def test_init_takes_no_vague_name_for_the_outcome(files, cli):
    files({"d.csv": "sex,checking_status,credit\nF,none,good\nM,low,bad\n"})
    text = cli("init", "d.csv").out
    assert 'let decision = credit == "good"' in text and "let label" not in text


def span(first_line, first_character, last_line, last_character):
    return lsp.Range(lsp.Position(first_line, first_character), lsp.Position(last_line, last_character))


def test_the_language_server_ends_lines_only_where_the_protocol_does(files):
    folder = files({"d.csv": people().to_csv(index=False)})

    async def edit(client, published, uri, odd, line_end):
        lines = [
            'data "d.csv"',
            f"# a{odd}b😀",
            f'let  f = sex == "F" |{odd}sex == "Q"',
            "report rate(f)",
            "",
        ]
        item = lsp.TextDocumentItem(uri, "fairlogic", 1, line_end.join(lines))
        client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        assert [diagnostic.range for diagnostic in await published.get()] == [span(2, 29, 2, 32)]
        document = lsp.TextDocumentIdentifier(uri)
        hover = await client.text_document_hover_async(lsp.HoverParams(document, lsp.Position(2, 23)))
        assert hover.contents.value.startswith("sex: a column")
        items = await client.text_document_completion_async(
            lsp.CompletionParams(document, lsp.Position(2, 30))
        )
        assert items[0].text_edit.range == span(2, 29, 2, 30)
        changes = [
            lsp.TextDocumentContentChangePartial(span(2, 30, 2, 31), "M"),
            lsp.TextDocumentContentChangePartial(span(1, 7, 1, 99), "c"),
            lsp.TextDocumentContentChangePartial(span(4, 0, 4, 0), "# end"),
        ]
        version = lsp.VersionedTextDocumentIdentifier(2, uri)
        client.text_document_did_change(lsp.DidChangeTextDocumentParams(version, changes))
        assert not await published.get()
        options = lsp.DocumentFormattingParams(document, lsp.FormattingOptions(4, True))
        (layout,) = await client.text_document_formatting_async(options)
        lines = [lines[0], lines[1] + "c", 'let f = sex == "F" | sex == "M"', lines[3], "# end", ""]
        assert (layout.range, layout.new_text) == (span(0, 0, 4, 5), line_end.join(lines))

    async def session():
        client = LanguageClient("test", "1")
        published = asyncio.Queue()
        client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda given: published.put_nowait(given.diagnostics)
        )
        await client.start_io(sys.executable, "-m", "fairlogic", "lsp")
        await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
        try:
            for number, case in enumerate(product("\u2028\u2029\x85\f\v", ["\n", "\r\n", "\r"])):
                await edit(client, published, (folder / f"{number}.fl").as_uri(), *case)
        finally:
            await client.shutdown_async(None)
            client.exit(None)
            await client.stop()

    asyncio.run(asyncio.wait_for(session(), 120))


def test_the_language_server_exits_with_0_after_shutdown():
    start = {"processId": None, "rootUri": None, "capabilities": {}}
    messages = [{"id": 0, "method": "initialize", "params": start}, {"id": 1, "method": "shutdown"}]
    bodies = [json.dumps({"jsonrpc": "2.0", **own}) for own in (*messages, {"method": "exit"})]
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode()
    run = subprocess.run([sys.executable, "-m", "fairlogic", "lsp"], input=sent, capture_output=True)
    assert (run.returncode, run.stderr, run.stdout.count(b'"result"')) == (0, b"", 2)
