// An interactive tree for mouse, touch and keyboard. Children are fetched from the server when a node is expanded.
import { SEPARATOR } from "./format.js";
import { isExpandable, isExpanded } from "./layout.js";
import { renderTree } from "./render.js";
import { ZoomController } from "./zoom.js";

export class TreeView {
  /** `callbacks` has `fetchChildren(node, skip)`, `onSelect(node)`, `onOpen(node)`, `onFocus(node)` and `onError(error)`. */
  constructor(container, callbacks) {
    Object.assign(this, { container, callbacks, items: [], zoom: new ZoomController(container) });
    this.expandedByKey = new Map(); // the user's expand and collapse actions, which persist across searches
    container.addEventListener("click", (event) => this.handleClick(event));
    container.addEventListener("dblclick", ({ target }) => {
      const node = this.findItem(target)?.node;
      if (node && !node.stub && !target.closest(".toggle")) callbacks.onFocus(node);
    });
    container.addEventListener("keydown", (event) => this.handleKeyDown(event));
  }

  setState({ tree, kind, route }, searchText) {
    Object.assign(this, { kind, searchText, root: tree });
    if (tree) this.initNode(tree, null, route);
    this.renderItems();
    this.zoom.setMirrored(kind === "backward");
  }

  /** Sets `route`, the pages in chronological order, and `path`, by which the server finds the node, recursively. */
  initNode(node, parent, route) {
    node.parent = parent;
    node.route = route ?? (this.kind === "backward" ? [node.page, ...parent.route] : [...parent.route, node.page]);
    const rootPath = this.kind === "trails" ? node.route : [];
    node.path = parent ? [...parent.path, node.page] : rootPath;
    node.key = node.route.join(SEPARATOR);
    node.isCollapsed = this.expandedByKey.get(node.key) === false;
    for (const child of node.children) this.initNode(child, node);
    if (this.expandedByKey.get(node.key) && !node.children.length && node.other_count) this.loadChildren(node, () => {});
  }

  renderItems() {
    const hadFocus = this.container.contains(document.activeElement);
    const diagram = this.root && renderTree(this.root, this.kind, this.searchText, this.container.clientWidth);
    this.items = diagram?.items ?? [];
    if (diagram) this.zoom.setContent(diagram);
    else this.container.replaceChildren();
    const selectedItem = this.items.find(({ node }) => node.key === this.selectedKey);
    this.highlightSelection(selectedItem);
    if (hadFocus) (selectedItem ?? this.items[0])?.element.focus({ preventScroll: true });
  }

  /** Highlights the edges from the root to `selectedItem`, and makes it the tree's only tab stop. */
  highlightSelection(selectedItem) {
    const ancestors = new Set();
    for (let item = selectedItem; item; item = item.parent) ancestors.add(item);
    for (const item of this.items) {
      item.element.setAttribute("aria-selected", item === selectedItem);
      item.element.tabIndex = item === (selectedItem ?? this.items[0]) ? 0 : -1;
      item.edge?.classList.toggle("highlighted", ancestors.has(item));
    }
    this.callbacks.onSelect(selectedItem?.node);
  }

  selectItem(item) {
    if (!item) return;
    this.selectedKey = item.node.key;
    this.highlightSelection(item);
    item.element.focus({ preventScroll: true });
    item.element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  async loadChildren(node, onError = this.callbacks.onError) {
    if (node.isLoading) return;
    const root = this.root;
    node.isLoading = true;
    const subtree = await this.callbacks.fetchChildren(node, node.children.length).catch(onError);
    node.isLoading = false;
    if (!subtree || root !== this.root) return;
    for (const child of subtree.children) this.initNode(child, node);
    if (this.selectedKey === `${node.key} others`) this.selectedKey = subtree.children[0]?.key;
    node.children = [...node.children, ...subtree.children];
    node.other_count = subtree.other_count;
    node.other_weight = subtree.other_weight;
    this.renderItems();
  }

  async toggleNode(node) {
    if (node.stub === "others") return this.loadChildren(node.parent);
    if (!isExpandable(node)) return;
    node.isCollapsed = isExpanded(node);
    node.isExpandedByUser = !node.isCollapsed;
    this.expandedByKey.set(node.key, !node.isCollapsed);
    if (node.isExpandedByUser && !node.children.length && node.other_count) await this.loadChildren(node);
    else this.renderItems();
    const firstChild = this.items.find(({ parent }) => parent?.node === node);
    firstChild?.element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  findItem(target) {
    const element = target.closest(".node");
    return this.items.find((item) => item.element === element);
  }

  handleClick({ target }) {
    const item = this.findItem(target);
    this.selectItem(item);
    if (item && (item.node.stub || target.closest(".toggle"))) this.toggleNode(item.node);
  }

  handleKeyDown(event) {
    const item = this.findItem(event.target);
    if (!item || event.ctrlKey || event.metaKey || event.altKey) return;
    const { node } = item;
    const index = this.items.indexOf(item);
    const candidates = this.items.filter(({ column }) => column <= item.column);
    const [expandKey, collapseKey] = this.kind === "backward" ? ["ArrowLeft", "ArrowRight"] : ["ArrowRight", "ArrowLeft"];
    const handlers = {
      ArrowDown: () => this.selectItem(candidates[candidates.indexOf(item) + 1]),
      ArrowUp: () => this.selectItem(candidates.findLast(({ top }) => top < item.top)),
      Home: () => this.selectItem(this.items[0]),
      End: () => this.selectItem(this.items.at(-1)),
      [expandKey]: () => (isExpanded(node) ? this.selectItem(this.items[index + 1]) : this.toggleNode(node)),
      [collapseKey]: () => (isExpanded(node) ? this.toggleNode(node) : this.selectItem(item.parent)),
      " ": () => this.toggleNode(node),
      Enter: () => (node.stub ? this.toggleNode(node) : this.callbacks.onOpen(node)),
      f: () => node.stub || this.callbacks.onFocus(node),
      "+": () => this.zoom.zoomIn(),
      "=": () => this.zoom.zoomIn(),
      "-": () => this.zoom.zoomOut(),
      0: () => this.zoom.zoomToFit(),
    };
    if (!handlers[event.key]) return;
    event.preventDefault();
    this.selectedKey = node.key;
    handlers[event.key]();
  }
}
