// Searching the ids, references and outputs of the clips.
let textClips;

// Return all clips of the page. Those that have only their texts are parsed on first use.
function listSearchableClips() {
  textClips ??= JSON.parse(document.getElementById("text-data").textContent);
  return reportData.clips.concat(textClips);
}

// Return the text of `variant` to search. If `modelIndex` is not negative, it has one output only.
function getVariantSearchText(variant, modelIndex) {
  if (modelIndex >= 0) return normalizeText(`${variant.text}\n${getOutputText(variant, modelIndex) ?? ""}`);
  if (variant.searchText !== undefined) return variant.searchText;
  const hypotheses = (variant.differences ?? []).flatMap(([, , errors]) => errors.map(([, , hypothesis]) => hypothesis.join(reportData.unit_separator)));
  return (variant.searchText = normalizeText([variant.text, ...variant.texts, ...hypotheses].join("\n")));
}

function getSearchId(clip) {
  return (clip.searchId ??= normalizeText(clip.id).trim());
}

function matchesQuery(text) {
  return tokenizeQuery(viewParams.get("q")).some((term) => normalizeText(text ?? "").includes(term));
}

// Return the `items` that match the query: first an exact id, then matches in a target, then the rest.
function filterByQuery(items, modelIndex) {
  const terms = tokenizeQuery(viewParams.get("q"));
  if (!terms.length) return items;
  const [exactId, itemsByRank] = [normalizeText(viewParams.get("q")).trim(), [[], [], []]];
  for (const item of items) {
    const { clip, target, variant } = item;
    const targetText = target ? (target.searchText ??= normalizeText(`${target.benchmark}\n${target.faithful}`)) : "";
    const variants = variant ? [variant] : (item.variants ?? clip.variants);
    const hasTerm = (term) => getSearchId(clip).includes(term) || targetText.includes(term) || variants.some((v) => getVariantSearchText(v, modelIndex).includes(term));
    if (terms.every(hasTerm)) itemsByRank[getSearchId(clip) === exactId ? 0 : terms.some((term) => targetText.includes(term)) ? 1 : 2].push(item);
  }
  return itemsByRank.flat();
}

// Show a notice if a search or a link to a clip cannot cover all clips and outputs of the run.
function renderSearchScope(isSearch) {
  const [notice, sentences] = [document.getElementById("search-scope"), []];
  const clips = isSearch ? listSearchableClips() : [];
  if (isSearch && clips.length < reportData.total_clip_count) {
    const remedy = reportData.is_standalone ? "Its sender has the rest." : "Search the prediction files for the rest.";
    sentences.push(`This file has only ${clips.length.toLocaleString("en")} of the ${formatCount(reportData.total_clip_count, "clip")} to search. ${remedy}`);
  }
  if (isSearch && textClips.length && !includesAllClips()) sentences.push(`These filters skip ${formatCount(textClips.length, "clip")} whose cases are not in this file.`);
  const noOutputCount = clips.filter((clip) => !clip.variants[0].texts.length).length;
  if (isSearch && reportData.baseline_models.length) sentences.push("The outputs of the baseline's models are in the baseline's report, and were not searched.");
  if (noOutputCount) sentences.push(`This file has no outputs for ${formatCount(noOutputCount, "clip")}. If the scores are from an earlier version, run “probegen score” again.`);
  notice.textContent = sentences.join(" ");
  notice.hidden = !sentences.length;
}
