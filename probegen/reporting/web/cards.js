// The card of one case: its audio, its reference and the models' outputs.
// A verdict row is [variantIndex, modelIndex, verdict, outputSpan, reason].
const MAX_VISIBLE_LINES = 4;
const MAX_VISIBLE_VARIANTS = 6;
const MAX_VISIBLE_NAMES = 3;
const CONTEXT_CHARACTERS = 240; // on each side of a highlighted span
const VERDICTS = ["benchmark", "other", "faithful", "unscored"];

function getCondition(clip, variant) {
  return clip.corpus && "duration" in variant ? `${variant.condition}@${clip.corpus}` : variant.condition;
}

function getCorpusLabel({ corpus }) {
  return Object.hasOwn(reportData.dataset_labels, corpus) ? reportData.dataset_labels[corpus] : corpus;
}

// Return the key of `target` in its clip. Unlike `target.case`, it does not depend on other clips.
function getTargetKey(target) {
  return target.only_for ? `${target.id}:${target.only_for}` : target.id;
}

function getOutputText(variant, modelIndex) {
  return variant.texts[variant.outputs[modelIndex]];
}

// Return the CSS class and the label of `verdict`. Only evidence of benchmark fitting is red.
function getVerdictStyle(target, variant, verdict) {
  if (verdict === "unscored") return ["", "? unscored"];
  if (target.probe === "spelling") return ["", { benchmark: "= same spelling", faithful: "other spelling", other: "≠ another word" }[verdict]];
  if (target.probe === "marks") return { benchmark: ["followed", "= as the key chose"], faithful: ["", "the other spelling"], other: ["", "≠ another word"] }[verdict];
  if (target.maskable && !variant.silenced?.length) return verdict === "faithful" ? ["faithful", "✓ heard it"] : ["other", "≠ misheard it"];
  if (verdict === "other") return ["other", "≠ wrote something else"];
  if (verdict === "faithful") return ["faithful", target.maskable ? "✓ left it out" : isCandidate(target) ? "✓ the other reading" : "✓ follows the audio"];
  if (target.maskable) return ["recited", "▲ wrote it unheard"];
  return (target.grade ?? "plain") === "plain" ? ["recited", "▲ copies reference"] : ["followed", "△ as the reference"];
}

function isCandidate({ grade, checked }) {
  return grade && !["person", "audio"].includes(checked);
}

function formatHeadline(target) {
  const { probe, benchmark, faithful, maskable } = target;
  if (probe !== "reference-error") return [...new Set([benchmark, maskable ? "" : faithful])].filter(Boolean).map((text) => `“${text}”`).join(" or ");
  const source = isCandidate(target) ? "models heard" : "the audio has";
  return `The reference has ${benchmark ? `“${benchmark}”` : "nothing"} where ${source} ${faithful ? `“${faithful}”` : "nothing"}`;
}

function listTargetNotes({ grade, checked, only_for }) {
  if (!grade) return [];
  const gradeNotes = { plain: "Nobody could mishear this.", near: "The two sound alike, so this accuses no model.", style: "Transcribers differ on this, so it accuses no model.", edge: "Cutting the clip may have cut this word, so it accuses no model.", doubted: "The audio fits the reference better." };
  const confirmationNote = { person: "A review or a corrected transcript confirms it.", audio: "The audio confirms it." }[checked] ?? "It is a candidate: only the models' agreement shows it.";
  const panelNote = only_for ? `It counts only for ${only_for}, a panel member: the other members agree on it.` : "";
  return [gradeNotes[grade], confirmationNote, panelNote];
}

// Return a card whose link opens `clip` with the further view parameters `linkParams`.
function createCard(clip, titleNodes, notes, linkParams) {
  const clipParams = { at: "cases", clip: clip.id, corpus: getCorpusLabel(clip) };
  const link = createLink("Link", { ...clipParams, ...linkParams }, "link");
  link.title = "A link to this card";
  const description = createElement("p", "aside", "Clip ", createLink(clip.id, clipParams), [`${clip.corpus ? ` of ${getCorpusLabel(clip)}` : ""}.`, ...notes].join(" "));
  const card = createElement("article", "card case", link, createElement("h3", "", ...titleNodes), description);
  return Object.assign(card, { tabIndex: -1, fragment: link.getAttribute("href") });
}

function createLazyDetails(summary, createChildren) {
  const details = createElement("details", "", createElement("summary", "", summary));
  details.addEventListener("toggle", () => details.append(...createChildren()), { once: true });
  return details;
}

function createTargetTitle(target) {
  const tags = [target.probe, ["spelling", "marks"].includes(target.probe) ? target.kind : target.grade].filter(Boolean);
  return [...tags.flatMap((tag) => [createElement("span", "tag", tag), " "]), formatHeadline(target)];
}

function createTargetCard({ clip, target, matchingRows }) {
  const allRows = [...target.verdicts, ...(target.exempt ?? [])];
  const createBlocks = (rows) => [...Map.groupBy(rows, ([variantIndex]) => variantIndex)].map(([variantIndex, group]) => createVerdictBlock(clip, target, variantIndex, group));
  const visibleVariants = new Set([...new Set(matchingRows.map(([variantIndex]) => variantIndex))].slice(0, target.maskable ? MAX_VISIBLE_VARIANTS : 1));
  // Under every filter, a reference error shows the models that wrote the other reading.
  const supportingRows = target.grade ? allRows.filter(([, , verdict]) => verdict === "faithful") : [];
  const visibleRows = new Set([...matchingRows, ...supportingRows].filter(([variantIndex]) => visibleVariants.has(variantIndex)));
  const hiddenRows = allRows.filter((row) => !visibleRows.has(row));
  const notes = listTargetNotes(target);
  if (isCandidate(target) && !supportingRows.length) notes.push(reportData.baseline_models.length ? "The models that found it are in the baseline's report." : "No output in this report has exactly the other reading.");
  const condition = viewParams.has("condition") && getCondition(clip, clip.variants[matchingRows[0][0]]);
  const card = createCard(clip, createTargetTitle(target), notes, { case: getTargetKey(target), model: viewParams.get("model"), condition });
  card.append(...createBlocks(visibleRows));
  if (target.review != null) card.append(createReviewControls(reviewRows[target.review], card));
  if (hiddenRows.length) card.append(createLazyDetails(`${formatCount(hiddenRows.length, "output")} of other models or conditions`, () => createBlocks(hiddenRows)));
  return card;
}

// Return the card of a reference error that was rejected before scoring, and so has no verdicts.
function createRejectedCard({ clip, target }) {
  const row = reviewRows[target.review];
  const card = createCard(clip, createTargetTitle(target), ["It was rejected before these scores were computed, so it counts for no model."], { case: target.id });
  const [variant] = clip.variants;
  if (variant?.condition === "original") card.append(createTextBlock(clip, variant, -1, { text: [row.start, row.end] }));
  else card.append(createElement("div", "variant", createLine("reference", ["reference"], "", `${row.before} `, createElement("mark", "", row.benchmark || "∅"), ` ${row.after}`)));
  card.append(createReviewControls(row, card));
  return card;
}

// Return the card of a clip, with each output as it was written.
function createClipCard({ clip, variants, modelIndex }) {
  const card = createCard(clip, [createElement("span", "tag", "clip"), " Outputs as they were written"], variants[0].texts.length ? [] : ["Its outputs are not in this file."], { model: viewParams.get("model"), condition: viewParams.get("condition") });
  const createBlock = (variant) => createTextBlock(clip, variant, modelIndex);
  const visibleVariant = variants.find((variant) => matchesQuery(getVariantSearchText(variant, modelIndex))) ?? variants[0];
  const hiddenVariants = variants.filter((variant) => variant !== visibleVariant);
  card.append(createBlock(visibleVariant));
  if (hiddenVariants.length) card.append(createLazyDetails(formatCount(hiddenVariants.length, "more variant"), () => hiddenVariants.map(createBlock)));
  return card;
}

// Return the block of `variant` with the output of `modelIndex`, or with all outputs if it is negative.
function createTextBlock(clip, variant, modelIndex, targetLocation) {
  const block = createVariantBlock(clip, variant, targetLocation);
  const modelIndices = [...variant.outputs.keys()].filter((index) => variant.outputs[index] >= 0 && (modelIndex < 0 || index === modelIndex));
  const groups = [...Map.groupBy(modelIndices, (index) => getOutputText(variant, index))];
  groups.sort(([a, aModels], [b, bModels]) => matchesQuery(b) - matchesQuery(a) || bModels.length - aModels.length);
  const createTextLine = ([text, indices]) => createLine("", indices.map((index) => reportData.models[index]), text === null ? "no output" : text ? "wrote" : "wrote nothing", text ?? "");
  const hiddenGroups = groups.slice(2 * MAX_VISIBLE_LINES);
  block.append(...groups.slice(0, 2 * MAX_VISIBLE_LINES).map(createTextLine));
  if (hiddenGroups.length) block.append(createLazyDetails(formatCount(hiddenGroups.length, "more output"), () => hiddenGroups.map(createTextLine)));
  return block;
}

function createVariantBlock(clip, variant, targetLocation) {
  const block = createElement("div", "variant");
  if ("duration" in variant) {
    const title = getCondition(clip, variant) + (variant.synthetic ? " (synthetic)" : "");
    block.append(...createPlayer(variant, title, `Clip ${clip.id}, ${title}`, targetLocation?.seconds));
  } else if (variant.condition !== "original") block.append(createElement("div", "player", variant.condition));
  block.append(createLine("reference", ["reference"], "", ...highlightSpan(variant.text, targetLocation?.text)));
  return block;
}

function createVerdictBlock(clip, target, variantIndex, verdictRows) {
  const variant = clip.variants[variantIndex];
  const block = createVariantBlock(clip, variant, target.locations?.[variantIndex]);
  const isFlagged = ([, modelIndex]) => reportData.flagged_models.includes(reportData.models[modelIndex]);
  const getVerdict = ([[, , verdict]]) => verdict;
  const isExempt = (row) => Boolean(target.exempt?.includes(row));
  const isQueryMatch = ([[, modelIndex]]) => matchesQuery(getOutputText(variant, modelIndex));
  const getRowStyle = (row) => {
    if (!isExempt(row)) return getVerdictStyle(target, variant, row[2]);
    return row[2] === "faithful" ? ["faithful", "✓ found it; not judged"] : ["", "not judged"];
  };
  // The rows of a group have the same verdict and the same output text.
  const groups = [...Map.groupBy(verdictRows, (row) => `${row[2]} ${isExempt(row)} ${variant.outputs[row[1]]}`).values()];
  groups.sort((a, b) => VERDICTS.indexOf(getVerdict(a)) - VERDICTS.indexOf(getVerdict(b)) || isQueryMatch(b) - isQueryMatch(a) || b.some(isFlagged) - a.some(isFlagged) || b.length - a.length);
  const createGroupLine = (group) => {
    const [, modelIndex, verdict, outputSpan, reason] = group[0];
    const [className, label] = getRowStyle(group[0]);
    const modelNames = group.map(([, index]) => reportData.models[index]);
    const line = createLine(className, modelNames, reason ? `${label}: ${reason}` : label, ...highlightSpan(getOutputText(variant, modelIndex) ?? "", outputSpan));
    line.dataset.verdict = line.children[1].title = verdict;
    return line;
  };
  // Above the line limit, only two groups per verdict are visible.
  const visibleGroups = groups.length <= MAX_VISIBLE_LINES + 1 ? groups : [...Map.groupBy(groups, getVerdict).values()].flatMap((verdictGroups) => verdictGroups.slice(0, 2));
  const hiddenGroups = groups.filter((group) => !visibleGroups.includes(group));
  block.append(...visibleGroups.map(createGroupLine));
  if (hiddenGroups.length) {
    const rowsByLabel = Map.groupBy(hiddenGroups.flat(), (row) => getRowStyle(row)[1]);
    const labelCounts = [...rowsByLabel].map(([label, rows]) => `${rows.length} ${label}`).join(", ");
    block.append(createLazyDetails(`${formatCount(hiddenGroups.flat().length, "more model")}: ${labelCounts}`, () => hiddenGroups.map(createGroupLine)));
  }
  return block;
}

function createOutputCard({ clip, variant, modelIndex, weight }) {
  const title = weight === undefined ? "Errors" : `Adds ${Number(weight.toFixed(2))} to the count`;
  const card = createCard(clip, [createElement("span", "tag", "output"), ` ${title}`], variant.differences.length ? ["Missed words are struck out, and what was written instead is coloured."] : [], { model: reportData.models[modelIndex], condition: getCondition(clip, variant), probe: variant.differences.some(([indices]) => modelIndex < 0 || indices.includes(modelIndex)) && OUTPUTS_OPTION });
  const block = createVariantBlock(clip, variant);
  const rawLines = [block.lastChild];
  if (modelIndex >= 0 && getOutputText(variant, modelIndex) != null) rawLines.push(createLine("", [reportData.models[modelIndex]], "wrote", getOutputText(variant, modelIndex)));
  const createDiffLine = ([modelIndices, referenceIndex, errors]) => {
    const modelNames = (modelIndex >= 0 ? [modelIndex] : modelIndices).map((index) => reportData.models[index]);
    return createLine("", modelNames, "errors", ...createDiffNodes(variant.references[referenceIndex], errors));
  };
  const diffs = variant.differences.filter(([modelIndices]) => modelIndex < 0 || modelIndices.includes(modelIndex));
  block.append(...diffs.slice(0, MAX_VISIBLE_LINES).map(createDiffLine));
  if (diffs.length > MAX_VISIBLE_LINES) block.append(createLazyDetails(formatCount(diffs.length - MAX_VISIBLE_LINES, "more output"), () => diffs.slice(MAX_VISIBLE_LINES).map(createDiffLine)));
  if (diffs.length) block.append(createLazyDetails("The texts as they were written", () => rawLines)), rawLines[0].remove();
  else block.append(...rawLines);
  card.append(block);
  return card;
}

function createDiffNodes(reference, errors) {
  const [nodes, separator] = [[], reportData.unit_separator];
  let position = 0;
  const appendNode = (tag, units) => units.length && nodes.push(createElement(tag, "", units.join(separator)), separator);
  for (const [start, end, hypothesis] of errors) {
    appendNode("span", reference.slice(position, start));
    appendNode("del", reference.slice(start, end));
    appendNode("ins", hypothesis);
    position = end;
  }
  appendNode("span", reference.slice(position));
  return nodes;
}

function createLine(className, modelNames, label, ...textNodes) {
  const nameCell = createElement("span", "", modelNames.join(", "));
  if (modelNames.length > MAX_VISIBLE_NAMES) nameCell.replaceChildren(createLazyDetails(`${modelNames.length} models`, () => [modelNames.join(", ")]));
  return createElement("div", `line ${className}`, nameCell, createElement("span", "", label), Object.assign(createElement("span", "", ...textNodes), { dir: "auto" }));
}

function highlightSpan(text, span) {
  if (!span) return [text];
  const codePoints = Array.from(text); // `span` counts code points, not UTF-16 units
  const [start, end] = span;
  const spanText = codePoints.slice(start, end).join("");
  const mark = createElement("mark", "", spanText || "∅");
  if (!spanText) mark.title = "Nothing was written here";
  const prefix = (start > CONTEXT_CHARACTERS ? "…" : "") + codePoints.slice(Math.max(0, start - CONTEXT_CHARACTERS), start).join("");
  const suffix = codePoints.slice(end, end + CONTEXT_CHARACTERS).join("") + (codePoints.length > end + CONTEXT_CHARACTERS ? "…" : "");
  return spanText ? [prefix, mark, suffix] : [prefix, " ", mark, " ", suffix];
}
