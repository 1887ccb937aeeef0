"""A page on which to type a sentence, and see how each of several runs edits it."""

import html
import os
import socket
from collections.abc import Mapping
from typing import Any

from stylekit.contracts.system import NoRewrite, Style
from stylekit.data.corpus import Columns
from stylekit.errors import StylekitError
from stylekit.experiments.loading import LoadedRun
from stylekit.reporting.edits import difference

LONGEST = 2000  # characters; a longer text would keep the page waiting for minutes
# Edits are struck out or underlined, so that they differ by more than their colour.
CSS = """
.edits { white-space: pre-wrap; }
.edits del { text-decoration: line-through; background: #ffe0e0; color: #8a1c1c; }
.edits ins { text-decoration: underline; background: #d8f5df; color: #11572a; }
"""


def serve(runs: Mapping[str, LoadedRun], port: int | None) -> None:
    """Serve the page to this machine alone, until Ctrl-C. `runs` are by their labels."""
    if port:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise StylekitError(
                f"The port {port} cannot be used. Choose another with --port."
            ) from error
    # Before the import, or Gradio would report to its makers and ask for its latest version.
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    import gradio

    page = _page(gradio, runs)
    _, address, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        ssr_mode=False,
        mcp_server=False,
        run_history=False,
        enable_monitoring=False,
        footer_links=[],
        css=CSS,
        theme=gradio.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        prevent_thread_lock=True,
        quiet=True,
    )
    print(f"Open {address} in a browser. Ctrl-C ends it.", flush=True)
    page.block_thread()


def _page(gradio: Any, runs: Mapping[str, LoadedRun]) -> Any:
    styles = list(dict.fromkeys(style for run in runs.values() for style in run.styles))
    headline = next(iter(runs.values())).directions[0].target
    controls: dict[str, list[str]] = {}
    for run in runs.values():
        for name, values in run.controls.items():
            controls[name] = list(dict.fromkeys([*controls.get(name, ()), *values]))

    def rewrite(text: str, to: str, strength: float, *chosen: list[str]) -> list[Any]:
        given = dict(zip(controls, chosen, strict=True))
        return [part for run in runs.values() for part in _shown(run, text, to, strength, given)]

    with gradio.Blocks(title="stylekit", analytics_enabled=False) as page:
        text = gradio.Textbox(
            label="Sentence", info="Each line is rewritten by itself.", lines=3, autofocus=True
        )
        with gradio.Row():
            inputs = [
                text,
                gradio.Radio(styles, value=headline, label="Style"),
                gradio.Slider(
                    minimum=0,
                    maximum=1,
                    step=0.05,
                    value=_strength(runs),
                    label="Strength",
                    info="0 keeps the sentence, 0.5 is a model as trained, and 1 changes the most.",
                ),
            ]
        inputs += [
            gradio.CheckboxGroup(each, value=each[:1], label=n) for n, each in controls.items()
        ]
        button, outputs = gradio.Button("Rewrite", variant="primary"), []
        for name in runs:
            with gradio.Group():
                outputs.append(gradio.Textbox(label=name, interactive=False, buttons=["copy"]))
                outputs.append(gradio.HTML(padding=True))
        rewriting = gradio.on(
            [text.submit, button.click], rewrite, inputs, outputs, api_visibility="private"
        )
        # A rewrite must not stay beside text or settings that it did not come from.
        changes = [control.change for control in inputs]
        clear = f"() => Array({len(outputs)}).fill('')"
        gradio.on(changes, None, None, outputs, js=clear, cancels=rewriting)
    return page


def _strength(runs: Mapping[str, LoadedRun]) -> float:
    """The strength of the first run that has one."""
    settings = [run.system.decoding_settings() for run in runs.values()]
    return next((own["strength"] for own in settings if "strength" in own), 0.5)


def _shown(
    run: LoadedRun, text: str, to: str, strength: float, controls: Columns
) -> tuple[str, str]:
    """Return the rewrite of a text, and as HTML its edits or else why there are none."""
    if len(text) > LONGEST:
        return "", f"The limit here is {LONGEST:,} characters. Use <code>stylekit transfer</code>."
    lines = [" ".join(line.split()) for line in text.strip().split("\n")]
    has_strength = "strength" in run.system.decoding_settings()
    try:
        style = run.style(Style(to, controls={name: controls[name] for name in run.controls}))
        rewrites = run.rewriter(strength=strength if has_strength else None).rewrite(lines, style)
    except StylekitError as error:
        return "", html.escape(str(error))
    edits = "\n".join(map(_edits_as_html, lines, rewrites))
    note = "" if has_strength else "<small>This system has no strength.</small>"
    return "\n".join(rewrites), f'<div class="edits" dir="auto">{edits}</div>{note}'


def _edits_as_html(source: str, rewrite: str) -> str:
    if isinstance(rewrite, NoRewrite):
        return f"<em>It gave no rewrite: {html.escape(rewrite.reason)}.</em>"
    parts = []
    for piece in difference(source, rewrite):
        if isinstance(piece, str):
            parts.append(html.escape(piece))
        else:
            for tag, text in zip(("del", "ins"), piece, strict=True):
                words = text.lstrip()
                gap = text.removesuffix(words)
                parts.append(f"{gap}<{tag}>{html.escape(words)}</{tag}>" if words else "")
    return "".join(parts)
