from scripts.reference import pages, surface

for path, text in pages.generated().items():
    path.write_text(text)
surface.promise(surface.current())
