"""`rootcall token`: the tokens that the server takes."""

from contextlib import closing
from typing import Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import InputError

app = typer.Typer(help="Make, list and revoke the server's tokens.", rich_markup_mode=None, no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The name of the token's holder, as the audit log shows it.")]


@app.command()
def create(
    name: Name,
    role: Annotated[
        str, typer.Option("--role", metavar="ROLE", help="viewer, operator, approver or admin.")
    ] = "viewer",
    namespace: Annotated[list[str] | None, typer.Option(metavar="NS", help="Confine it to this. Repeatable.")] = None,
) -> None:
    """Print a new token. Only its hash is stored."""
    from rootcall.app.deciding import os_user
    from rootcall.app.server_settings import Grant
    from rootcall.app.wiring import open_store
    from rootcall.core.values import validated
    from rootcall.store.tokens import Tokens

    grant = validated(Grant, {"role": role.strip().lower(), "namespaces": namespace or None}, "the token")
    with closing(open_store()) as store:
        print(Tokens(store.database).create(grant.to(name), os_user().name))


@app.command("list")
def listed(json: flags.Json = False) -> None:
    """List the stored tokens."""
    from rootcall.app.wiring import open_store
    from rootcall.cli import terminal
    from rootcall.store.tokens import Tokens

    with closing(open_store()) as store:
        holders = Tokens(store.database).holders()
    if json:
        terminal.print_json({"items": [holder.model_dump(mode="json") for holder in holders]})
    elif holders:
        rows = [(caller.name, caller.role.value, ", ".join(caller.namespaces or ["all"])) for caller in holders]
        terminal.show(terminal.grid(rows, ("Name", "Role", "Namespaces")))
    else:
        terminal.say("No token is stored; `rootcall token create NAME --role ROLE` makes one.")


@app.command()
def revoke(name: Name) -> None:
    """End a token at once."""
    from rootcall.app.deciding import os_user
    from rootcall.app.wiring import open_store
    from rootcall.store.tokens import Tokens

    with closing(open_store()) as store:
        if not Tokens(store.database).revoke(name, os_user().name):
            raise InputError(f"there is no stored token named {name!r}; `rootcall token list` shows them")
