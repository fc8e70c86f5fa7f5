"""Help as plain text, with the options under their sections."""

from typing import Any

from typer.core import TyperCommand


class SectionedCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(str(item.metavar) for item in self.params if item.param_type_name == "argument"), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        parameters: list[Any] = self.params
        for item in parameters:
            if item.param_type_name == "argument":
                title, usage = "Arguments", item.metavar
            else:
                flags = ", ".join([*item.opts, *item.secondary_opts])
                title, usage = item.rich_help_panel, f"{flags} {item.metavar or ''}"
            sections.setdefault(title, []).append((usage, item.help))
        width = max(len(usage) for rows in sections.values() for usage, _ in rows)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl([(usage.ljust(width), help) for usage, help in rows])
