// Selecting and listing the cases that match the view parameters.
const CARDS_PER_PAGE = 8;
const OUTPUTS_OPTION = "outputs with errors";
const PANEL_MEMBER_OPTION = "reference-error, for one panel member";
const FILTER_NAMES = ["model", "corpus", "condition", "probe", "verdict", "grade", "decision"];

const filterForm = document.getElementById("filters");
const caseList = document.getElementById("list");
const moreCasesButton = document.getElementById("more");
const targetItems = reportData.clips.flatMap((clip) => clip.targets.map((target) => ({ clip, target }))).sort((a, b) => b.target.priority - a.target.priority);
const variantItems = reportData.clips.flatMap((clip) => clip.variants.map((variant) => ({ clip, variant })));
const rejectedItems = listRejectedItems();
let ratesByKey, selectedItems, renderedFilterState;

// Return an item for each reference error that was rejected before scoring. Its clip may be absent.
function listRejectedItems() {
  const entries = [...reviewRows.entries()].filter(([, row]) => row.decision === "reject");
  const getClipKey = ({ corpus, id }) => JSON.stringify([corpus, id]);
  const clipsByKey = Map.groupBy(entries.length ? reportData.clips : [], getClipKey);
  return entries.map(([index, row]) => {
    const { id, corpus, benchmark, faithful, grade } = row;
    const clips = clipsByKey.get(getClipKey(row));
    const target = { id: `rejected@${row.start}-${row.end}`, probe: "reference-error", benchmark, faithful, grade: grade || "ungraded", review: index };
    return { clip: clips?.length === 1 ? clips[0] : { id, corpus, variants: [] }, target };
  });
}

function getProbeOption(target) {
  return target.only_for ? PANEL_MEMBER_OPTION : target.probe;
}

// Return the rate that the view names, null if that rate is unknown, or undefined if none is named.
function getRequestedRate() {
  if (!viewParams.has("metric")) return undefined;
  ratesByKey ??= new Map(JSON.parse(document.getElementById("rate-data").textContent).map((rate) => [JSON.stringify(rate.key), rate]));
  return ratesByKey.get(JSON.stringify(["model", "condition", "metric", "counted"].map((name) => viewParams.get(name)))) ?? null;
}

// Return a predicate for the view's dataset and clip. A link to a clip of the benchmark has no `corpus`.
function createClipFilter() {
  const [id, corpus] = [viewParams.get("clip"), viewParams.get("corpus") ?? ""];
  return (clip) => (id === null ? !corpus || getCorpusLabel(clip) === corpus : clip.id === id && getCorpusLabel(clip) === corpus);
}

// Return whether no view parameter restricts the list to targets or to outputs with errors.
function includesAllClips() {
  return !["metric", "probe", "verdict", "grade", "decision", "case"].some((name) => viewParams.has(name));
}

function selectTargets(rate, subset, modelIndex) {
  const [condition, probe, verdict, grade, decision] = FILTER_NAMES.slice(2).map((name) => viewParams.get(name));
  const [targetKey, isMatchingClip] = [viewParams.get("case"), createClipFilter()];
  const rateCases = rate && new Set(rate[subset]);
  // `heard_unmasked` counts the verdicts of the masked targets on the unmasked variant.
  const rateCondition = rate?.key[2] === "heard_unmasked" ? "original" : condition?.split("@")[0];
  const isMatchingRow = (clip, [variantIndex, rowModelIndex, rowVerdict]) =>
    (modelIndex < 0 || rowModelIndex === modelIndex) &&
    (!verdict || rowVerdict === verdict) &&
    (!condition || (rate ? clip.variants[variantIndex].condition === rateCondition : getCondition(clip, clip.variants[variantIndex]) === condition));
  const isMatchingTarget = ({ clip, target }) =>
    isMatchingClip(clip) &&
    (rate ? rateCases.has(target.case) && (!probe || probe === target.probe) : targetKey ? getTargetKey(target) === targetKey : probe ? getProbeOption(target) === probe : !target.only_for) &&
    (!grade || target.grade === grade) &&
    (!decision || (target.review != null && getReviewStatus(reviewRows[target.review]) === decision));
  const items = rate || modelIndex >= 0 || condition || verdict ? targetItems : targetItems.concat(rejectedItems);
  return filterByQuery(items.filter(isMatchingTarget), modelIndex)
    .map((item) => ({ ...item, matchingRows: item.target.verdicts?.filter((row) => isMatchingRow(item.clip, row)) }))
    .filter((item) => !item.matchingRows || item.matchingRows.length);
}

function isMatchingCondition(clip, variant) {
  return !viewParams.has("condition") || getCondition(clip, variant) === viewParams.get("condition");
}

function selectOutputs(rate, modelIndex) {
  const isMatchingClip = createClipFilter();
  const hasErrors = ({ clip, variant }) => isMatchingCondition(clip, variant) && variant.differences.some(([modelIndices]) => modelIndex < 0 || modelIndices.includes(modelIndex));
  const items = rate ? Object.entries(rate.outputs).map(([index, weight]) => ({ ...variantItems[index], weight })).sort((a, b) => b.weight - a.weight) : variantItems.filter(hasErrors);
  return filterByQuery(items.filter(({ clip }) => isMatchingClip(clip)), modelIndex).map((item) => ({ ...item, modelIndex }));
}

// Return the matching cases and clips. A clip that has a matching case is listed only under its exact id.
function selectCasesAndClips(modelIndex) {
  const [cases, isMatchingClip] = [selectTargets(undefined, "n", modelIndex), createClipFilter()];
  const wasRun = (variant) => modelIndex < 0 || variant.outputs[modelIndex] >= 0;
  const clips = listSearchableClips()
    .filter(isMatchingClip)
    .map((clip) => ({ clip, modelIndex, variants: clip.variants.filter((variant) => wasRun(variant) && isMatchingCondition(clip, variant)) }))
    .filter(({ variants }) => variants.length);
  const [exactId, listedClips] = [normalizeText(viewParams.get("q") ?? "").trim(), new Set(cases.map(({ clip }) => clip))];
  const { exact = [], other = [] } = Object.groupBy(filterByQuery(clips, modelIndex), ({ clip }) => (viewParams.has("clip") || getSearchId(clip) === exactId ? "exact" : listedClips.has(clip) ? "listed" : "other"));
  return exact.concat(cases, other);
}

function renderRateBanner(rate, subset) {
  const banner = document.getElementById("figure");
  banner.hidden = rate === undefined;
  if (reportData.baseline_models.includes(viewParams.get("model"))) {
    banner.hidden = false;
    return banner.replaceChildren("This model is from the baseline. Its outputs and cases are in the baseline's report.");
  }
  if (!rate) return banner.replaceChildren("That figure has no cases for this model and condition.");
  const [model, condition, metric, counted] = rate.key;
  const includedCount = subset === "outputs" ? Object.keys(rate.outputs).length : rate[subset].length;
  banner.replaceChildren(createElement("b", "", rate.title), " (", createElement("code", "", metric), `), for ${model} on ${condition}: ${rate.value}, ${rate.count}. `, counted ? `${rate.note} ` : "");
  if (subset === "outputs") banner.append(`They lie in ${formatCount(rate.total.outputs, "output")}. `, rate.is_weighted ? "The variants of one clip together count once. " : "", metric === reportData.ranked_by ? "" : `Each shows the errors that ${reportData.ranked_by} counts, which may differ from those of this figure. `);
  else if (rate.k) {
    const [otherSubset, label] = subset === "k" ? ["n", `Show all ${rate.total.n.toLocaleString("en")}`] : ["", `Show only the ${rate.total.k.toLocaleString("en")}`];
    banner.append(Object.assign(createElement("a", "", label), { href: buildFragment({ of: otherSubset, shown: "" }) }), ". ");
  }
  if (includedCount < rate.total[subset]) banner.append(`This file holds ${includedCount} of them.`);
}

function updateSelection() {
  const rate = getRequestedRate();
  const subset = rate?.outputs ? "outputs" : viewParams.get("of") === "n" || !rate?.k ? "n" : "k";
  const modelIndex = reportData.models.indexOf(viewParams.get("model"));
  const isOutputList = rate ? subset === "outputs" : viewParams.get("probe") === OUTPUTS_OPTION || !(targetItems.length || rejectedItems.length);
  const isUnknown = rate === null || (viewParams.has("model") && modelIndex < 0);
  const isSearch = tokenizeQuery(viewParams.get("q")).length > 0 || viewParams.has("clip");
  const isClipList = isSearch && includesAllClips();
  selectedItems = isUnknown ? [] : isClipList ? selectCasesAndClips(modelIndex) : isOutputList ? selectOutputs(rate, modelIndex) : selectTargets(rate, subset, modelIndex);
  renderRateBanner(rate, subset);
  for (const select of filterForm.querySelectorAll("[name=verdict], [name=grade], [name=decision]")) select.disabled = isOutputList;
  const clipCount = selectedItems.filter((item) => item.variants).length;
  const breakdown = `${formatCount(selectedItems.length - clipCount, "case")} and ${formatCount(clipCount, "clip")}`;
  document.getElementById("count").value = clipCount ? `${formatCount(selectedItems.length, "result")}: ${breakdown}` : formatCount(selectedItems.length, isOutputList && !isClipList ? "output" : "case");
  renderSearchScope(isSearch && (viewParams.has("q") || !selectedItems.length));
  renderReviewProgress();
}

function createItemCard(item) {
  if (item.target) return item.matchingRows ? createTargetCard(item) : createRejectedCard(item);
  return item.variants ? createClipCard(item) : createOutputCard(item);
}

function renderCases() {
  const paramNames = ["q", "metric", "counted", "of", "clip", "case", ...FILTER_NAMES];
  const filterState = JSON.stringify(paramNames.map((name) => viewParams.get(name)));
  if (filterState !== renderedFilterState) {
    for (const name of FILTER_NAMES) setSelectValue(filterForm.elements[name], viewParams.get(name) ?? "");
    document.getElementById("clear").hidden = !paramNames.some((name) => viewParams.has(name));
    updateSelection();
    caseList.replaceChildren();
    renderedFilterState = filterState;
  }
  const cardCount = Number(viewParams.get("shown")) || CARDS_PER_PAGE;
  for (const card of [...caseList.children].slice(cardCount)) card.remove();
  for (const item of selectedItems.slice(caseList.children.length, cardCount)) caseList.append(createItemCard(item));
  moreCasesButton.hidden = caseList.children.length >= selectedItems.length;
}

function setSelectValue(select, value) {
  if (select && ![...select.options].some((option) => option.value === value)) select.add(new Option(value));
  if (select) select.value = value;
}

// Return the parameter changes that accompany a change of a filter. It ends the view of a linked clip.
function getFilterResets() {
  return { at: "cases", shown: "", clip: "", case: "", ...(!filterForm.elements.corpus && { corpus: "" }) };
}

const filterOptions = {
  model: reportData.models,
  corpus: Object.values(reportData.dataset_labels),
  condition: variantItems.map(({ clip, variant }) => getCondition(clip, variant)),
  probe: [...targetItems.concat(rejectedItems).map(({ target }) => getProbeOption(target)).sort(), variantItems.some(({ variant }) => variant.differences.length) && OUTPUTS_OPTION],
  verdict: VERDICTS,
  grade: targetItems.map(({ target }) => target.grade),
  decision: ["undecided", ...Object.values(STATUS_BY_DECISION)],
};
for (const name of FILTER_NAMES) {
  const select = filterForm.elements[name];
  select?.append(...[...new Set(filterOptions[name])].filter(Boolean).map((value) => new Option(value, value)));
  select?.addEventListener("change", () => {
    const shouldClearRate = name === "probe" || (!select.value && ["model", "condition"].includes(name));
    navigateToFragment(buildFragment({ ...getFilterResets(), [name]: select.value, ...(shouldClearRate && { metric: "", counted: "", of: "" }) }));
  });
}
bindInputToParam(filterForm.elements.q, "q", getFilterResets());
filterForm.addEventListener("submit", (event) => event.preventDefault());
moreCasesButton.addEventListener("click", () => {
  const visibleCount = caseList.children.length;
  navigateToFragment(buildFragment({ shown: visibleCount + CARDS_PER_PAGE }), { replace: true });
  caseList.children[visibleCount].focus();
});
viewListeners.push(renderCases);
