// Sorting, filtering and pagination of tables.
const ROWS_PER_PAGE = 250;
const MAX_ROWS_WITHOUT_FILTER = 6;
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

function getSortKey(cell) {
  if (cell.dataset.value === undefined && !cell.classList.contains("number")) return cell.textContent;
  return parseFloat(cell.dataset.value ?? cell.textContent);
}

function sortRows(rows, columnIndex, direction) {
  const keyedRows = rows.map((row) => [getSortKey(row.cells[columnIndex]), row]);
  keyedRows.sort(([a], [b]) => {
    if (typeof a === "string") return direction * compareNames(a, b);
    return isNaN(a) - isNaN(b) || direction * (a - b) || 0; // rows without a value sort last
  });
  return keyedRows.map(([, row]) => row);
}

for (const table of document.querySelectorAll("table.sortable")) {
  const [sortParam, queryParam, limitParam] = ["sort", "find", "rows"].map((name) => `${name}.${table.id}`);
  const template = table.querySelector("template");
  const rows = [...(template ? template.content.children : table.tBodies[0].rows)];
  const headings = [...table.tHead.rows[0].cells];
  const columnNames = headings.map((heading) => heading.textContent);
  const countOutput = createElement("output", "aside");
  const moreRowsButton = createButton("Show more", () => {
    const visibleCount = table.tBodies[0].rows.length;
    navigateToFragment(buildFragment({ [limitParam]: visibleCount + ROWS_PER_PAGE }), { replace: true });
    Object.assign(table.tBodies[0].rows[visibleCount], { tabIndex: -1 }).focus();
  });
  table.after(moreRowsButton);
  headings.forEach((heading, index) => {
    const name = columnNames[index];
    heading.replaceChildren(createButton(name, () => navigateToFragment(buildFragment({ at: table.id, [sortParam]: viewParams.get(sortParam) === name ? `-${name}` : name }))));
  });
  if (rows.length > MAX_ROWS_WITHOUT_FILTER) {
    const label = `Filter these ${table.dataset.rows}`;
    const input = Object.assign(createElement("input", "table-filter"), { type: "search", placeholder: label, ariaLabel: label, autocomplete: "off" });
    bindInputToParam(input, queryParam, { at: table.id });
    table.before(input, " ", countOutput);
  }
  let rowTexts, renderedState;
  viewListeners.push(() => {
    const state = [sortParam, queryParam, limitParam].map((name) => viewParams.get(name) ?? "");
    if (String(state) === renderedState) return;
    const [order, query, limit] = state;
    const [terms, sortIndex] = [tokenizeQuery(query), columnNames.indexOf(order.replace(/^-/, ""))];
    if (terms.length) rowTexts ??= rows.map((row) => normalizeText([...row.cells].map((cell) => cell.textContent).join(" ")));
    const exactText = query.match(/^"(.+)"$/s)?.[1]; // a quoted query must equal an entire cell
    let matchingRows = rows.filter((row, index) => (exactText ? [...row.cells].some((cell) => cell.textContent === exactText) : terms.every((term) => rowTexts[index].includes(term))));
    if (sortIndex >= 0) matchingRows = sortRows(matchingRows, sortIndex, order[0] === "-" ? -1 : 1);
    headings.forEach((heading, index) => (heading.ariaSort = index !== sortIndex ? null : order[0] === "-" ? "descending" : "ascending"));
    table.tBodies[0].replaceChildren(...matchingRows.slice(0, Number(limit) || ROWS_PER_PAGE));
    moreRowsButton.hidden = table.tBodies[0].rows.length === matchingRows.length;
    countOutput.value = terms.length ? `${matchingRows.length} of ${rows.length}` : "";
    renderedState = String(state);
  });
}
