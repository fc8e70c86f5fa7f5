"""Gives each notebook a page, with a link to the notebook itself."""

import json

from mkdocs.structure.files import File


def on_files(files, config):
    for notebook in [file for file in files if file.src_uri.endswith(".ipynb")]:
        title, rest = as_markdown(json.loads(notebook.content_string)).split("\n", 1)
        link = f"*[Download this notebook]({notebook.name}.ipynb), and run it to see the tables and plots.*"
        page = notebook.src_uri.removesuffix(".ipynb") + ".md"
        files.append(File.generated(config, page, content=f"{title}\n\n{link}\n{rest}"))
    return files


def on_page_markdown(markdown, page, **_):
    """The list of tutorials links to the notebooks, which suits the repository. In the manual it leads to the pages."""
    return markdown.replace(".ipynb)", ".md)") if page.file.src_uri == "tutorials/index.md" else markdown


def as_markdown(notebook):
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in notebook["cells"]]
    return "\n\n".join(f"```python\n{text}\n```" if kind == "code" else text for kind, text in cells)
