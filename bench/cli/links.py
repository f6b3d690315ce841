"""`sizeup links`."""

from typing import Annotated

import typer

from bench.cli.options import Exports, Json
from bench.cli.output import print_json, print_table, save_exports
from bench.core.document import Table
from bench.core.errors import InputError


def links(
    link: Annotated[str | None, typer.Argument(help="A link, or its id.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Revoke that link for good.")] = False,
    export: Exports = None,
    as_json: Json = False,
) -> None:
    """List share links, or revoke or export one."""
    from bench.service import links as service
    from bench.service.library import Library

    library = Library()
    link_id = service.id_in(link) if link else link
    if (revoke or export) and not link_id:
        raise InputError("Name the link to revoke or export. `sizeup links` lists them.")
    if link_id and (export or not revoke):  # opening it also refuses one that is not there
        save_exports(service.open_link(library, link_id), export or [])
    if link_id and revoke:
        service.revoke(library, link_id)
    listed = [shared for shared in service.list_shared(library) if link_id in (None, shared.id)]
    if as_json:
        return print_json(
            [shared._asdict() | {"created_at": shared.created_at.isoformat()} for shared in listed]
        )
    cells = [
        [
            f"{shared.created_at:%Y-%m-%d %H:%M}",
            "revoked" if shared.revoked else shared.url,
            shared.title,
            ", ".join(shared.models),
        ]
        for shared in listed
    ]
    print_table(Table(["Made (UTC)", "Link", "Title", "Models"], cells), fit=False)
