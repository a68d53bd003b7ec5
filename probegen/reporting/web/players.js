// Audio players and waveforms.
const PIXELS_PER_SECOND = 200;
const NO_AUDIO_MESSAGE = reportData.is_standalone
  ? "The audio is not embedded in this file."
  : "The audio was not found, or cannot be played. The directory “audio” must be next to this page.";
const blobUrls = new Map();

// Return a blob URL for an HTTP `url`, since a browser cannot seek without support for range requests.
async function getSeekableUrl(url) {
  if (!location.protocol.startsWith("http") || url.startsWith("data:")) return url;
  if (!blobUrls.has(url)) {
    const blob = fetch(url).then((response) => (response.ok ? response.blob() : Promise.reject()));
    blobUrls.set(url, blob.then(URL.createObjectURL));
  }
  return blobUrls.get(url);
}

function createPlayer(variant, title, ariaLabel, targetSeconds) {
  const row = createElement("div", "player", createElement("span", "", title));
  const noAudioNotice = createElement("span", "aside no-audio", NO_AUDIO_MESSAGE);
  if (!variant.audio) {
    row.append(noAudioNotice);
    return [row];
  }
  const audio = Object.assign(createElement("audio"), { controls: true, preload: "metadata", ariaLabel });
  const handleError = () => audio.replaceWith(noAudioNotice);
  audio.addEventListener("error", handleError);
  audio.addEventListener("play", () => {
    for (const otherAudio of document.querySelectorAll("audio")) if (otherAudio !== audio) otherAudio.pause();
  });
  const metadataLoaded = new Promise((resolve) => audio.addEventListener("loadedmetadata", resolve));
  audio.playFrom = async (seconds) => {
    await metadataLoaded;
    audio.currentTime = seconds;
    await audio.play().catch(() => {}); // rejects if another player pauses this one before it starts
  };
  audio.previewStart = Math.max(0, (targetSeconds?.[0] ?? 0) - 1);
  getSeekableUrl(variant.audio).then((url) => (audio.src = url), handleError);
  row.append(audio);
  return variant.peaks ? [row, createElement("div", "scroll", createWaveform(variant, audio, targetSeconds))] : [row];
}

function createWaveform(variant, audio, targetSeconds) {
  const toPercent = (seconds) => `${(100 * seconds) / variant.duration}%`;
  const createOverlay = (className, text, start, end) => {
    const overlay = Object.assign(createElement("span", className, text), { title: text });
    Object.assign(overlay.style, { left: toPercent(start), width: toPercent(end - start) });
    return overlay;
  };
  const cursor = createElement("span", "cursor");
  const waveform = createElement(
    "div",
    "wave",
    createPeaksSvg(variant.peaks),
    ...variant.donors.map((span) => createOverlay("donor", "donor", ...span)),
    ...variant.silenced.map((span) => createOverlay("mask", "silenced", ...span)),
    ...(targetSeconds ? [createOverlay("disputed", "", ...targetSeconds)] : []),
    ...variant.words.map(([word, start, end, isSilenced]) => createOverlay(isSilenced ? "word hidden" : "word", word, start, end)),
    cursor,
  );
  waveform.ariaHidden = "true"; // the audio element provides keyboard access to seeking
  waveform.style.minWidth = waveform.style.maxWidth = `${variant.duration * PIXELS_PER_SECOND}px`;
  waveform.addEventListener("click", (event) => {
    const bounds = waveform.getBoundingClientRect();
    audio.playFrom((variant.duration * (event.clientX - bounds.left)) / bounds.width);
  });
  audio.addEventListener("timeupdate", () => {
    cursor.style.left = toPercent(audio.currentTime);
    scrollToOverlay(cursor);
  });
  requestAnimationFrame(() => scrollToOverlay(waveform.querySelector(".disputed") ?? waveform.querySelector(".mask") ?? cursor));
  return waveform;
}

function scrollToOverlay(overlay) {
  const container = overlay.closest(".scroll");
  const offset = overlay.offsetLeft - container.scrollLeft;
  if (offset < 0 || offset > 0.75 * container.clientWidth) container.scrollLeft = overlay.offsetLeft - container.clientWidth / 3;
}

function createPeaksSvg(base64Peaks) {
  const heights = Array.from(atob(base64Peaks), (byte) => byte.charCodeAt(0));
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  const path = document.createElementNS(namespace, "path");
  svg.setAttribute("viewBox", `0 -256 ${heights.length} 512`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", heights.map((height, x) => `M${x} ${-height}h.8v${2 * height}h-.8z`).join(""));
  svg.append(path);
  return svg;
}
