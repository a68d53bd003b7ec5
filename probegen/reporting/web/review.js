// The review of reference errors: confirming, rejecting and correcting them.
const STATUS_BY_DECISION = { confirm: "confirmed", reject: "rejected", mend: "mended" };
const reviewRows = reportData.review_rows.map((cells) => Object.fromEntries(reportData.review_columns.map((name, index) => [name, cells[index]])));
const undoStack = []; // each entry has a row, its previous stored value and its card's fragment

// Return a key of the fields that identify the error in `row`. The key is stable across scoring runs.
function getStorageKey(row) {
  return JSON.stringify(["clip", "start", "end", "faithful"].map((name) => row[name]));
}

// Return the decision that `row` had when the scores were computed.
function getScoredDecision(row) {
  return row.decision || (row.checked === "person" ? "confirm" : "");
}

function getStoredDecision(row) {
  return JSON.parse(readStoredValue(getStorageKey(row))) ?? {};
}

function getDecision(row) {
  return { decision: getScoredDecision(row), ...getStoredDecision(row) };
}

function getReviewStatus(row) {
  return STATUS_BY_DECISION[getDecision(row).decision] ?? "undecided";
}

function findCard(fragment) {
  return [...caseList.children].find((card) => card.fragment === fragment);
}

function undoDecision() {
  if (!undoStack.length) return;
  const { row, previousValue, fragment } = undoStack.pop();
  writeStoredValue(getStorageKey(row), previousValue);
  for (const card of caseList.children) card.renderStatus?.();
  renderReviewProgress();
  findCard(fragment)?.focus();
}

function renderReviewProgress() {
  const rows = reviewRows;
  const decidedCount = rows.filter((row) => getReviewStatus(row) !== "undecided").length;
  const isReviewing = viewParams.get("probe") === "reference-error" || undoStack.length || rows.some((row) => "decision" in getStoredDecision(row));
  document.getElementById("review").hidden = !(isReviewing && rows.length);
  const lastRow = undoStack.at(-1)?.row;
  document.getElementById("undo").hidden = !lastRow;
  document.getElementById("last-decision").value = lastRow ? `Last: ${getReviewStatus(lastRow)}, in clip ${lastRow.id}.` : "";
  const warning = fallbackStorage.size ? " Browser storage is unavailable: save the review before closing this page." : "";
  document.getElementById("reviewed").value = `${decidedCount.toLocaleString("en")} of ${formatCount(rows.length, "reference error")} decided.${warning}`;
}

function createReviewControls(row, card) {
  const statusOutput = createElement("output", "aside");
  const input = Object.assign(createElement("input"), { ariaLabel: "What was said. Leave it empty if nothing was", placeholder: "nothing", dir: "auto" });
  const form = Object.assign(createElement("form", "", input, createElement("button", "", "Keep")), { hidden: true });
  const renderStatus = () => {
    const { decision, faithful } = getDecision(row);
    for (const name in STATUS_BY_DECISION) buttons[name].ariaPressed = String(name === decision);
    statusOutput.value = decision === "mend" ? `mended to ${faithful ? `“${faithful}”` : "nothing"}` : getReviewStatus(row);
    form.hidden = true;
  };
  const saveDecision = (record) => {
    undoStack.push({ row, previousValue: readStoredValue(getStorageKey(row)), fragment: card.fragment });
    writeStoredValue(getStorageKey(row), record && JSON.stringify(record));
    renderStatus();
    renderReviewProgress();
  };
  const clearDecision = () => saveDecision(getScoredDecision(row) ? { decision: "", checked: row.checked === "person" ? "" : row.checked } : null);
  const toggleDecision = (decision) => (getDecision(row).decision === decision ? clearDecision() : saveDecision({ decision }));
  const openCorrectionForm = () => {
    form.hidden = false;
    input.value = getDecision(row).faithful ?? row.faithful;
    input.focus();
    input.select();
  };
  const toggleCorrection = () => (!form.hidden ? renderStatus() : getDecision(row).decision === "mend" ? clearDecision() : openCorrectionForm());
  const togglePlayback = () => {
    const audio = card.querySelector("audio");
    audio?.paused ? audio.playFrom(audio.previewStart) : audio?.pause();
  };
  const buttons = {
    confirm: createButton("Confirm", () => toggleDecision("confirm")),
    reject: createButton("Reject", () => toggleDecision("reject")),
    mend: createButton("Mend", toggleCorrection),
  };
  buttons.confirm.title = "The reference is wrong, and the other reading was said";
  buttons.reject.title = "The reference is right";
  buttons.mend.title = "Something else was said";
  const submitDecision = (record) => {
    saveDecision(record);
    moveFocus(card, 1);
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submitDecision({ decision: "mend", faithful: input.value.trim() });
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape") renderStatus(), card.focus();
  });
  card.renderStatus = renderStatus;
  card.keyHandlers = { c: () => submitDecision({ decision: "confirm" }), r: () => submitDecision({ decision: "reject" }), m: openCorrectionForm, l: togglePlayback };
  renderStatus();
  const playbackButtons = card.querySelector("audio") ? [createButton("Listen", togglePlayback)] : [];
  return createElement("div", "decision", ...playbackButtons, ...Object.values(buttons), form, statusOutput);
}

// Move the focus by `offset` cards. If `card` is null, focus the first card in the viewport.
function moveFocus(card, offset) {
  const cards = [...caseList.children];
  const index = card ? cards.indexOf(card) + offset : Math.max(0, cards.findIndex(isInViewport));
  if (index === cards.length && !moreCasesButton.hidden) moreCasesButton.click();
  else (cards[index] ?? card)?.focus();
}

function restoreCardFocus() {
  findCard(history.state.focusedCard)?.focus();
}

document.getElementById("list").addEventListener("focusin", ({ target }) => {
  history.replaceState({ focusedCard: target.closest(".case").fragment }, "");
});

let shortcutKeyCode = null; // the key that ran the last shortcut, or pressed a review button

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.code === shortcutKeyCode) return event.preventDefault();
  shortcutKeyCode = event.key === "Enter" && event.target.closest(".decision, #undo") ? event.code : null;
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (!event.target.closest("#cases") && !isInViewport(caseList)) return;
  const [card, key] = [event.target.closest(".case"), event.key.toLowerCase()];
  const moveHandler = { j: () => moveFocus(card, 1), k: () => moveFocus(card, -1) }[key];
  // A key never decides a case that is not visible: it first brings a card into view.
  const isCardVisible = card && isInViewport(card);
  const revealCard = reviewRows.length && ["c", "r", "m", "l"].includes(key) ? () => (card ? card.scrollIntoView() : moveFocus(null)) : null;
  const handler = moveHandler ?? (key === "u" ? undoDecision : isCardVisible ? card.keyHandlers?.[key] : revealCard);
  if (!handler) return;
  event.preventDefault();
  if (!moveHandler) shortcutKeyCode = event.code;
  if (moveHandler || !event.repeat) handler();
});

document.getElementById("undo").addEventListener("click", undoDecision);

document.getElementById("save").addEventListener("click", () => {
  // `as_found` is omitted: it detects changes by spreadsheet programs, which do not edit JSONL.
  const lines = reviewRows.map(({ as_found, ...row }) => `${JSON.stringify({ ...row, ...getStoredDecision(row) })}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  Object.assign(createElement("a"), { href, download: "reviewed.jsonl" }).click();
});
