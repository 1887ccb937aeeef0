"""A page on which to type a sentence, and see how each of several runs edits it."""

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
COLOURS = {"removed": "red", "added": "green"}
Marked = list[tuple[str, str | None]]  # pieces of text, each with its label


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
        text = gradio.Textbox(label="Sentence", max_lines=1, autofocus=True)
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
                outputs.append(
                    gradio.HighlightedText(
                        show_label=False, color_map=COLOURS, show_inline_category=False
                    )
                )
        gradio.on([text.submit, button.click], rewrite, inputs, outputs, api_visibility="private")
    return page


def _strength(runs: Mapping[str, LoadedRun]) -> float:
    """The strength of the first run that has one."""
    settings = [run.system.decoding_settings() for run in runs.values()]
    return next((own["strength"] for own in settings if "strength" in own), 0.5)


def _shown(
    run: LoadedRun, text: str, to: str, strength: float, controls: Columns
) -> tuple[str, Marked]:
    """The rewrite, and its edits or else why there are none."""
    text = " ".join(text.split())
    has_strength = "strength" in run.system.decoding_settings()
    if len(text) > LONGEST:
        return "", [(f"The limit here is {LONGEST:,} characters. Use `stylekit transfer`.", None)]
    try:
        style = run.style(Style(to, controls={name: controls[name] for name in run.controls}))
        (rewrite,) = run.rewriter(strength=strength if has_strength else None).rewrite(
            [text], style
        )
    except StylekitError as error:
        return "", [(str(error), None)]
    if isinstance(rewrite, NoRewrite):
        return "", [(f"It gave no rewrite: {rewrite.reason}.", None)]
    marked: Marked = []
    for piece in difference(text, rewrite):
        labelled = [(piece, None)] if isinstance(piece, str) else zip(piece, COLOURS, strict=True)
        marked += [span for span in labelled if span[0]]
    return rewrite, marked if has_strength else [
        *marked,
        ("  (This system has no strength.)", None),
    ]
