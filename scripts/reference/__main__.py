from scripts.reference import pages, schema, surface

for path, text in pages.generated().items():
    path.write_text(text)
schema.PATH.write_text(schema.generated())
surface.promise(surface.current())
