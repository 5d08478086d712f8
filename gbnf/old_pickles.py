"""Opens the grammars that version 0.1 pickled, as a tree and a compiled schema with fewer fields."""

import io
import pickle
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any

from gbnf.constraint import Constraint, schema_constraint
from gbnf.syntax.analysis import walk
from gbnf.syntax.tree import Tree
from gbnf.syntax.written import definitions_of


class _Schema:
    """Takes the attributes of an old compiled schema."""

    unenforced: tuple[Any, ...]
    _documents: tuple[Any, Path | None, dict[str, Any]]

    def compiled_again(self, tree: Tree) -> Constraint:
        """The tree stays, since the options that made it were not stored."""
        from referencing import Registry, Specification

        schema, path, referred = self._documents
        resources = [(uri, Specification.OPAQUE.create_resource(each)) for uri, each in referred.items()]
        compiled = schema_constraint(schema, path=path, registry=Registry().with_resources(resources)).schema
        assert compiled is not None
        return Constraint(tree, replace(compiled, tree=tree, unenforced=self.unenforced))


class _OldUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "gbnf.schema.references":
            return lambda *documents: documents
        return _Schema if name == "CompiledSchema" else super().find_class(module, name)


def old_constraint(data: bytes) -> Constraint:
    tree, schema = _OldUnpickler(io.BytesIO(data)).load()
    for part in (tree, *walk(*(definition.body for definition in definitions_of(tree)))):
        for field in fields(part):
            if not hasattr(part, field.name):
                setattr(
                    part,
                    field.name,
                    field.default_factory() if field.default_factory is not MISSING else field.default,
                )
    return Constraint(tree) if schema is None else schema.compiled_again(tree)
