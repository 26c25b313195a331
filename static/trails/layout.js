// Tree layout. A first child shares its parent's row, so the best trail is one horizontal line.

const NODE_HEIGHT = 40;
const STUB_HEIGHT = 26;
const ROW_GAP = 7;
const COLUMN_GAP = 58;
const MARGIN = 6;
const ROOT_EDGE_LENGTH = 18; // of the edge into a trail's first page
const TOGGLE_MARGIN = 56;
const MAX_EDGE_WIDTH = 30;
const MIN_EDGE_WIDTH = 1;

export const isExpandable = (node) => !node.stub && Boolean(node.children.length || node.other_count || node.end_count);
export const isExpanded = (node) => isExpandable(node) && !node.isCollapsed && Boolean(node.children.length || node.isExpandedByUser || !node.parent);

/** Returns the children of `node`, then a stub for its pruned children and one for the occurrences that end there. */
function getVisibleChildren(node) {
  if (!isExpanded(node)) return [];
  const children = [...node.children];
  const createStub = (type, weight) => ({ stub: type, weight, parent: node, key: `${node.key} ${type}` });
  if (node.other_count) children.push(createStub("others", node.other_weight));
  if (node.end_count) children.push(createStub("end", node.end_count));
  return children;
}

/**
 * Returns one item per visible node, in depth-first order, with the geometry of its box and its incoming edge.
 * A root whose page is null is omitted. `getWidth(node)` returns the width of a node's label.
 */
export function computeLayout(root, getWidth, isMirrored) {
  const topNodes = root.page === null ? getVisibleChildren(root) : [root];
  const scale = MAX_EDGE_WIDTH / Math.max(...topNodes.filter((node) => !node.stub).map((node) => node.weight));
  const items = [];
  const columnWidths = [];

  /** Adds the items of the subtree at `node`, and returns the y coordinate below it. */
  function addSubtree(node, column, top, parent, edgeOffset) {
    const height = node.stub ? STUB_HEIGHT : NODE_HEIGHT;
    const edgeWidth = Math.max(MIN_EDGE_WIDTH, Math.min(node.weight * scale, parent ? MAX_EDGE_WIDTH : height - 8));
    const item = { node, column, top, height, edgeWidth, parent, edgeOffset };
    items.push(item);
    columnWidths[column] = Math.max(columnWidths[column] ?? 0, getWidth(node));
    let bottom = top;
    let edgeTop = (-node.weight * scale) / 2;
    for (const child of getVisibleChildren(node)) {
      const centeringOffset = child.stub && bottom === top ? (NODE_HEIGHT - STUB_HEIGHT) / 2 : 0;
      bottom = addSubtree(child, column + 1, bottom + centeringOffset, item, edgeTop + (child.weight * scale) / 2);
      edgeTop += child.weight * scale;
    }
    return Math.max(bottom, top + height + ROW_GAP);
  }

  const height = topNodes.reduce((top, node) => addSubtree(node, 0, top, null, 0), MARGIN);
  const columnOffsets = [root.page === null ? ROOT_EDGE_LENGTH : MARGIN];
  for (const width of columnWidths) columnOffsets.push(columnOffsets.at(-1) + width + COLUMN_GAP);
  const width = columnOffsets.at(-1) - COLUMN_GAP + TOGGLE_MARGIN;
  const transformX = (x) => (isMirrored ? width - x : x);
  for (const item of items) {
    item.width = columnWidths[item.column];
    item.innerX = transformX(columnOffsets[item.column]); // the side that faces the root
    item.outerX = transformX(columnOffsets[item.column] + item.width);
    item.left = Math.min(item.innerX, item.outerX);
    item.centerY = item.top + item.height / 2;
  }
  return { items, width, height };
}
