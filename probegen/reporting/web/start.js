// Scroll only on the first visit: after a reload or Back, the browser restores the scroll position.
function handleNavigation() {
  renderView();
  if (history.state === null) scrollToAnchor();
  else restoreCardFocus();
  history.replaceState(history.state ?? {}, "");
}

addEventListener("popstate", handleNavigation);
handleNavigation();
