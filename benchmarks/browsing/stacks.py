"""The same site on several web stacks, each with its default navigation and prefetching."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from .content import MENU, PAGES, get_assets, render_content, write_tree

NODE_ENVIRONMENT = {"CI": "1"} | {f"{name}_TELEMETRY_DISABLED": "1" for name in ("ASTRO", "GATSBY", "NEXT", "NUXT")}
STYLESHEET_LINK = '<link rel="stylesheet" href="/style.css" />'
LIBRARY_TAG = '<script src="/library.js"></script>'
PAGE_DATA = json.dumps({path: {"path": path, "menu": MENU, **asdict(page)} for path, page in PAGES.items()})
# Browsers cache a response without Cache-Control for a tenth of its age, so a fresh build would not be cached at all.
FILE_AGE_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class Stack:
    files: dict[str, str]
    packages: tuple[str, ...] = ()
    build_command: tuple[str, ...] = ()
    document_root: str = "public"  # served by nginx, unless there is a server_command
    server_command: tuple[str, ...] = ()  # reads HOST and PORT
    html_cache_control: str = ""


def get_stem(path: str) -> str:
    return path.removeprefix("/") or "index"


def define_html_stack(head: str = "", body_attributes: str = "", library: str = "", cache_control: str = "") -> Stack:
    """Return a stack of HTML files. `library` is `package@version/file`, which is served as /library.js."""
    files = get_assets("public")
    for path in PAGES:
        files[f"public/{get_stem(path)}.html"] = (
            f"<!doctype html><html><head><title>Bicycles</title>{STYLESHEET_LINK}{LIBRARY_TAG if library else ''}"
            f"{head}</head><body {body_attributes}>{render_content(path)}</body></html>"
        )
    if not library:
        return Stack(files, html_cache_control=cache_control)
    package, _, remainder = library.rpartition("@")
    version, _, file_name = remainder.partition("/")
    copy_command = ("cp", f"node_modules/{package}/{file_name}", "public/library.js")
    return Stack(files, (f"{package}@{version}",), copy_command, html_cache_control=cache_control)


def define_nextjs_stack() -> Stack:
    files = get_assets("public")
    files["app/layout.jsx"] = f"""
        export default function RootLayout({{ children }}) {{
          return <html lang="en"><head>{STYLESHEET_LINK}</head><body>{{children}}</body></html>;
        }}"""
    for path in PAGES:
        files[f"app{path}/page.jsx"] = f"""
            import Link from "next/link";
            export default function Content() {{ return {render_content(path, "Link")}; }}"""
    return Stack(
        files,
        ("next@16", "react@19", "react-dom@19"),
        ("npx", "next", "build"),
        server_command=("node_modules/.bin/next", "start", "-H", "127.0.0.1"),
    )


def define_sveltekit_stack() -> Stack:
    files = get_assets("static") | {
        "vite.config.js": """
            import { sveltekit } from "@sveltejs/kit/vite";
            import nodeAdapter from "@sveltejs/adapter-node";
            export default { plugins: [sveltekit({ adapter: nodeAdapter() })] };""",
        "src/pages.json": PAGE_DATA,
        # The preload attribute is part of SvelteKit's project template.
        "src/app.html": f"""<!doctype html><html lang="en"><head>{STYLESHEET_LINK}%sveltekit.head%</head>
            <body data-sveltekit-preload-data="hover"><div>%sveltekit.body%</div></body></html>""",
        "src/routes/[...slug]/+page.server.js": """
            import pages from "../../pages.json";
            export function load({ params }) { return pages["/" + params.slug]; }""",
        "src/routes/[...slug]/+page.svelte": """
            <script>const { data } = $props();</script>
            <nav>{#each data.menu as href}<a {href}>{href}</a>{/each}</nav>
            <h1>{data.path}</h1>
            {#if data.image}<img alt="" src={data.image} />{/if}
            <ul>{#each data.links as href}<li><a {href}>{href}</a></li>{/each}</ul>""",
    }
    packages = ("@sveltejs/kit@3", "@sveltejs/adapter-node", "@sveltejs/vite-plugin-svelte", "svelte", "vite")
    return Stack(files, packages, ("npx", "vite", "build"), server_command=("node", "build/index.js"))


def define_nuxt_stack() -> Stack:
    configuration = {
        "app": {"head": {"link": [{"rel": "stylesheet", "href": "/style.css"}]}},
        "vite": {"build": {"assetsInlineLimit": 0}},
    }
    files = get_assets("public") | {"nuxt.config.js": f"export default {json.dumps(configuration)};"}
    for path in PAGES:
        files[f"app/pages{path}/index.vue"] = f"<template>{render_content(path, 'NuxtLink', 'to')}</template>"
    return Stack(files, ("nuxt@4",), ("npx", "nuxt", "generate"), ".output/public")


def define_astro_stack() -> Stack:
    files = get_assets("public")
    for path in PAGES:
        files[f"src/pages/{get_stem(path)}.astro"] = (
            '---\nimport { ClientRouter } from "astro:transitions";\n---\n'
            f'<html lang="en"><head><title>Bicycles</title>{STYLESHEET_LINK}<ClientRouter /></head>'
            f"<body>{render_content(path)}</body></html>"
        )
    return Stack(files, ("astro@7",), ("npx", "astro", "build"), "dist")


def define_react_router_stack() -> Stack:
    files = get_assets("public") | {
        "vite.config.js": """
            import { reactRouter } from "@react-router/dev/vite";
            export default { plugins: [reactRouter()] };""",
        "app/pages.json": PAGE_DATA,
        "app/routes.js": """
            import { index, route } from "@react-router/dev/routes";
            export default [
              index("content.jsx", { id: "home" }),
              route(":section", "content.jsx", { id: "section" }),
              route(":section/:article", "content.jsx", { id: "article" }),
            ];""",
        "app/root.jsx": f"""
            import {{ Links, Outlet, Scripts }} from "react-router";
            export default function Root() {{
              return <html lang="en"><head>{STYLESHEET_LINK}<Links /></head><body><Outlet /><Scripts /></body></html>;
            }}""",
        "app/content.jsx": """
            import { Link } from "react-router";
            import pages from "./pages.json";
            export function loader({ params }) {
              return pages["/" + [params.section, params.article].filter(Boolean).join("/")];
            }
            export default function Content({ loaderData: page }) {
              return <div>
                <nav>{page.menu.map((to) => <Link key={to} to={to}>{to}</Link>)}</nav>
                <h1>{page.path}</h1>
                {page.image && <img alt="" src={page.image} />}
                <ul>{page.links.map((to) => <li key={to}><Link to={to}>{to}</Link></li>)}</ul>
              </div>;
            }""",
    }
    packages = ("react-router@8", *(f"@react-router/{name}@8" for name in ("dev", "node", "serve")))
    return Stack(
        files,
        (*packages, "react@19", "react-dom@19", "isbot", "vite"),
        ("npx", "react-router", "build"),
        server_command=("node_modules/.bin/react-router-serve", "build/server/index.js"),
    )


def define_vitepress_stack() -> Stack:
    configuration = {"cleanUrls": True, "head": [["link", {"rel": "stylesheet", "href": "/style.css"}]]}
    files = get_assets("site/public") | {
        "site/.vitepress/config.js": f"export default {json.dumps(configuration)};",
        "site/.vitepress/theme/index.js": 'import Layout from "./Layout.vue";\nexport default { Layout };',
        "site/.vitepress/theme/Layout.vue": "<template><Content /></template>",
    }
    files |= {f"site/{get_stem(path)}.md": render_content(path) for path in PAGES}
    return Stack(files, ("vitepress@1",), ("npx", "vitepress", "build", "site"), "site/.vitepress/dist")


SPECULATION_RULES = json.dumps({"prefetch": [{"eagerness": "moderate", "where": {"href_matches": "/*"}}]})
STACKS = {
    "static": define_html_stack(),
    "cms": define_html_stack(cache_control="no-cache"),
    "turbo": define_html_stack(
        library="@hotwired/turbo@8/dist/turbo.es2017-umd.js", cache_control="max-age=0, private, must-revalidate"
    ),
    "speculation": define_html_stack(
        head=f'<script type="speculationrules">{SPECULATION_RULES}</script>', cache_control="no-cache"
    ),
    "quicklink": define_html_stack(
        head="<script>onload = () => quicklink.listen();</script>", library="quicklink@3/dist/quicklink.umd.js"
    ),
    "nextjs": define_nextjs_stack(),
    "sveltekit": define_sveltekit_stack(),
    "nuxt": define_nuxt_stack(),
    "astro": define_astro_stack(),
    "react-router": define_react_router_stack(),
    "htmx": define_html_stack(
        body_attributes='hx-boost:inherited="true"', library="htmx.org@4/dist/htmx.min.js", cache_control="no-cache"
    ),
    "vitepress": define_vitepress_stack(),
}


def build_stack(stack: Stack, directory: Path) -> None:
    """Install and build `stack` in `directory`, unless the same definition has been built there."""
    definition_path, definition = directory / "definition.json", json.dumps(asdict(stack))
    if definition_path.exists() and definition_path.read_text() == definition:
        return
    shutil.rmtree(directory, ignore_errors=True)
    write_tree(directory, stack.files | {"package.json": json.dumps({"type": "module", "private": True})})
    if stack.packages:
        for command in (("npm", "install", "--no-fund", "--no-audit", *stack.packages), stack.build_command):
            subprocess.run(("nice", *command), cwd=directory, env=os.environ | NODE_ENVIRONMENT, stdout=2, check=True)
    modification_time = time.time() - FILE_AGE_SECONDS
    for path in (directory / stack.document_root).rglob("*"):
        os.utime(path, (modification_time, modification_time))
    definition_path.write_text(definition)
