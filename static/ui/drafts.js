// Restores the unsaved input of a page's other forms after one form has reloaded or replaced them.

const STORAGE_KEY = "webmine.drafts";
const FIELD_SELECTOR = "input[name]:not([type=hidden], [type=password], [type=file]), textarea[name], select[name]";

const isToggle = (field) => field.type === "checkbox" || field.type === "radio";
const getValueProperty = (field) => (isToggle(field) ? "checked" : "value");

function getDefaultValue(field) {
  if (!field.options) return isToggle(field) ? field.defaultChecked : field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value ?? "";
}

const isEdited = (field) => field[getValueProperty(field)] !== getDefaultValue(field);

/** Return pairs of a key that is stable across reloads and a field, for all POST forms. */
function listFields() {
  return [...document.querySelectorAll("form[method=post]")].flatMap((form) => {
    const path = (form.getAttribute("hx-post") ?? form.getAttribute("action") ?? "").split("?")[0];
    const fields = [...form.querySelectorAll(FIELD_SELECTOR)];
    return fields.map((field) => [`${path} ${field.name} ${isToggle(field) ? field.value : ""}`, field]);
  });
}

/** Three-way merge: apply to `draft` the lines that were added and removed from `oldText` to `newText`. */
function mergeLines(draft, oldText, newText) {
  if (oldText === newText) return draft;
  const [draftLines, oldLines, newLines] = [draft, oldText, newText].map((text) => new Set(text.split("\n")));
  const lines = draftLines.difference(oldLines.difference(newLines)).union(newLines.difference(oldLines));
  return [...lines].filter(Boolean).join("\n");
}

/** Store the edited fields, except passwords and those of `submittedForm`. */
export function saveDrafts(submittedForm) {
  const drafts = listFields()
    .filter(([, field]) => field.form !== submittedForm && isEdited(field))
    .map(([key, field]) => [key, { value: field[getValueProperty(field)], oldDefault: getDefaultValue(field) }]);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ path: location.pathname, drafts }));
}

export function restoreDrafts() {
  const stored = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  sessionStorage.removeItem(STORAGE_KEY);
  if (stored?.path !== location.pathname) return;
  const drafts = new Map(stored.drafts);
  for (const [key, field] of listFields()) {
    if (!drafts.has(key) || isEdited(field)) continue;
    const { value, oldDefault } = drafts.get(key);
    drafts.delete(key);
    const isList = field.type === "textarea";
    field[getValueProperty(field)] = isList ? mergeLines(value, oldDefault, field.defaultValue) : value;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
