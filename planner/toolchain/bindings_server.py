"""The process that holds MLIR's Python bindings. It runs as a script, without xeplan.

Each line of standard input is a request in JSON. Each stage of a request gets one line in answer,
so that the first stages are not lost when a later one crashes.
"""

import faulthandler
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

# Builds without assertions can allocate without end. The largest kernels seen take a tenth of it.
_MOST_BYTES = 4 << 30
_GRACE_SECONDS = 5


def _answers(ir: Any, manager: Any, request: dict[str, Any]) -> Iterator[dict[str, str]]:
    errors = []

    def note(diagnostic: Any) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
            errors.append(f"{diagnostic.location}: error: {diagnostic.message}")
        return True

    with ir.Context() as context:
        context.enable_multithreading(False)
        try:
            pipelines = [manager.parse(stage["pipeline"]) for stage in request["stages"]]
        except ValueError as error:
            yield {"rejected": str(error)}
            return
        if request["text"] is None:
            yield {"printed": str(pipelines[0])}
            return
        try:
            module = ir.Module.parse(request["text"])
            context.attach_diagnostic_handler(note)
            for stage, pipeline in zip(request["stages"], pipelines, strict=True):
                op = module.operation.clone(ip=False) if stage["aside"] else module.operation
                pipeline.run(op)
                if errors:  # some passes report one and still succeed
                    yield {"error": errors[0]}
                    return
                yield {"printed": _printed(op, stage)}
        except ir.MLIRError as error:
            yield {"error": "\n".join([*errors, str(error)])}


def _printed(op: Any, stage: dict[str, Any]) -> str:
    if not stage["printed"]:
        return ""
    text = op.get_asm(
        use_local_scope=True,
        print_generic_op_form=True,
        enable_debug_info=stage["locations"],
    )
    return str(text)


def _serve(package: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ImportError, ValueError, OSError):  # not every system has the limit
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    ir = import_module(f"{package}.ir")
    manager = import_module(f"{package}.passmanager").PassManager
    print(json.dumps({"printed": ""}), file=answers, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        # A hung pass ends even if the parent was killed meanwhile.
        faulthandler.dump_traceback_later(request["timeout"] + _GRACE_SECONDS, exit=True)
        for answer in _answers(ir, manager, request):
            print(json.dumps(answer), file=answers, flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve(sys.argv[1])
