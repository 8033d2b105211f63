// The gallery's half in the browser. It shows only what Python has saved, and sets users' text only as text.
const LAYOUT = `
<div class="bar">
  <label>Sample <select class="sample"></select></label>
  <label>Show <select class="filter"><option value="all">all cells</option><option value="check">cells to check</option>
    <option value="open">not yet reviewed</option><option value="done">reviewed</option></select></label>
  <button data-key="Enter"><kbd>Enter</kbd> Confirm</button><button data-key="x"><kbd>x</kbd> Reject</button>
  <button data-key="z"><kbd>z</kbd> Undo</button><button data-key="g"><kbd>g</kbd> Regroup</button>
  <span class="status" role="status">Loading…</span>
</div>
<div class="bar types"><form><input class="own" placeholder="Another label…" aria-label="Another label"></form></div>
<div class="tiles" role="listbox" aria-label="Cells" aria-multiselectable="true"></div>
<aside>
  <div class="photos"><button data-key="[" aria-label="Previous photo"><kbd>[</kbd></button><select class="photo" aria-label="Photo"></select>
    <button data-key="]" aria-label="Next photo"><kbd>]</kbd></button><span class="quiet">Click a missed cell to add it.</span></div>
  <svg class="field"></svg>
  <div class="pair"><div><svg class="large" role="img" aria-label="The cell, enlarged"></svg><p class="about"></p></div><div class="summary"></div></div>
  <div class="gone"></div>
  <p class="quiet">Arrows move. Shift or Ctrl selects several, and Ctrl+A a whole type. For research use, not a medical device.</p>
</aside>`;
const FILTERS = { all: () => true, check: (c) => c.check, open: (c) => !c.review, done: (c) => c.review };
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const spoken = (label) => label.replaceAll("_", " ");

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function render({ model, el }) {
  const root = el.appendChild(make("div", { className: "wbc-review", tabIndex: 0, innerHTML: LAYOUT }));
  root.dataset.lmSuppressShortcuts = "true";
  const $ = (name) => root.querySelector(`.${name}`);
  const cells = new Map(), tiles = new Map(), pictures = new Map(), keys = model.get("type_keys");
  let order = [], chosen = new Set(), current, anchor, field, mark, count, waiting = 0, watchdog;

  function say(text, failed = false) {
    $("status").textContent = text;
    $("status").classList.toggle("failed", failed);
  }

  function watch() {
    clearTimeout(watchdog);
    if (waiting) watchdog = setTimeout(say, 5000, "Not saved: there is no answer. Has the review been stopped?", true);
  }

  function act(message) {
    if (!waiting++) watch();
    say("Saving…");
    model.send({ ...message, count });
  }

  function fetchPictures(names) {
    const wanted = names.filter((name) => cells.has(name) && !pictures.has(name));
    wanted.forEach((name) => pictures.set(name, ""));
    if (wanted.length) model.send({ do: "pictures", cells: wanted });
  }

  const inView = new IntersectionObserver(
    (entries) => fetchPictures(entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target.dataset.name)),
    { root: $("tiles"), rootMargin: "300px" },
  );

  function paint(name) {
    const cell = cells.get(name), tile = tiles.get(name);
    if (!tile) return;
    tile.className = `tile ${cell.review ? `done ${cell.review}` : cell.check ? "check" : ""}`;
    tile.ariaSelected = chosen.has(name);
    tile.firstChild.style.backgroundImage = pictures.get(name) ?? "";
    tile.lastChild.textContent = cell.review === "rejected" ? "✗ rejected" : `${cell.review ? "✓" : cell.sure} ${spoken(cell.label)}`;
  }

  function newTile(name) {
    const tile = make("div", { role: "option", innerHTML: "<div></div><span></span>" });
    tile.dataset.name = name;
    tiles.set(name, tile);
    paint(name);
    inView.observe(tile);
    return tile;
  }

  // Tiles move only here, never under the hand of someone who is typing.
  function regroup(focus) {
    const rank = (c) => [c.place, c.review ? 1 : 0, c.confidence ?? 1];
    const shown = [...cells.values()].filter((c) => c.whole && FILTERS[$("filter").value](c));
    shown.sort((a, b) => rank(a).map((value, i) => value - rank(b)[i]).find(Boolean) ?? 0);
    const groups = new Map(shown.map((c) => [c.label, []]));
    shown.forEach((c) => groups.get(c.label).push(c.name));
    inView.disconnect();
    tiles.clear();
    order = [...groups.values()].flat();
    $("tiles").replaceChildren(order.length ? "" : "There are no such cells.");
    for (const [label, names] of groups) {
      const group = make("div", { className: "group" });
      names.forEach((name) => group.append(newTile(name)));
      $("tiles").append(make("h3", { textContent: `${spoken(label)} (${names.length})` }), group);
    }
    choose(tiles.has(focus) ? focus : order[0]);
  }

  function choose(name, { shiftKey, ctrlKey, metaKey } = {}, names = name ? [name] : []) {
    const before = chosen, ends = [order.indexOf(anchor), order.indexOf(name)];
    if (shiftKey && !ends.includes(-1)) names = order.slice(Math.min(...ends), Math.max(...ends) + 1);
    else anchor = name;
    if (ctrlKey || metaKey) names = before.has(name) ? [...before].filter((other) => other !== name) : [...before, name];
    [chosen, current, mark] = [new Set(names), name, undefined];
    [...before, ...chosen].forEach(paint);
    tiles.get(name)?.scrollIntoView({ block: "nearest" });
    fetchPictures([name]);
    openPhoto(cells.get(name)?.image ?? $("photo").value);
  }

  function openPhoto(image, again = false) {
    $("photo").value = image;
    if (image && (again || field?.image !== image)) model.send({ do: "field", image });
    drawSide();
  }

  function lookAt(image, at) {
    choose(undefined);
    mark = at;
    openPhoto(image);
  }

  function drawSide() {
    const cell = cells.get(current), several = chosen.size > 1 ? `${chosen.size} cells are selected. ` : "";
    const origin = cell?.model_label ? `The model said ${spoken(cell.model_label)}, ${cell.sure}.` : "Added by a reviewer.";
    $("large").style.backgroundImage = pictures.get(current) ?? "";
    $("about").textContent = cell
      ? `${several}${cell.name}: ${spoken(cell.label)}${cell.counted ? "" : ", not counted"}. ${origin}`
      : mark ? "To add a cell at the ring, choose its type." : "";
    $("field").replaceChildren();
    $("large").replaceChildren();
    if (!field || field.image !== $("photo").value) return;
    $("field").setAttribute("viewBox", `0 0 ${field.width} ${field.height}`);
    $("field").append(shape("image", { href: field.picture, width: field.width, height: field.height }));
    for (const [name, d] of Object.entries(field.paths)) {
      $("field").append(shape("path", { d, "data-name": name, class: chosen.has(name) ? "chosen" : cells.get(name)?.counted ? "" : "out" }));
    }
    if (field.squares[current]) {
      $("large").setAttribute("viewBox", field.squares[current]);
      $("large").append(shape("path", { d: field.paths[current] }));
    }
    if (mark) $("field").append(shape("circle", { cx: mark.x, cy: mark.y, r: field.radius, class: "mark" }));
  }

  function correct(what, label) {
    if (mark && label) return act({ do: "add", image: $("photo").value, ...mark, label });
    if (!chosen.size) return say("Select a cell first.", true);
    act({ do: what, cells: [...chosen], label });
    const last = order.findLastIndex((name) => chosen.has(name));
    if (last >= 0) choose(order[last + 1] ?? order[last]);
  }

  function step(key) {
    const from = tiles.get(current)?.getBoundingClientRect(), by = /Right|Down/.test(key) ? 1 : -1;
    let index = order.indexOf(current) + by;
    const box = () => tiles.get(order[index]).getBoundingClientRect();
    if (from && /Up|Down/.test(key)) {
      while (order[index] && box().top === from.top) index += by;
      const row = order[index] && box().top, next = () => tiles.get(order[index + by])?.getBoundingClientRect();
      while (order[index] && by * (from.left - box().left) > 0 && next()?.top === row) index += by;
    }
    return order[index] ?? current;
  }

  function press(key, event = {}) {
    const command = event.ctrlKey || event.metaKey, photo = $("photo");
    if (key === "z") act({ do: "undo" });
    else if (command && key === "a" && tiles.has(current)) {
      choose(current, {}, [...tiles.get(current).parentNode.children].map((tile) => tile.dataset.name));
    } else if (command || event.altKey) return false;
    else if (key.startsWith("Arrow")) choose(step(key), event);
    else if (Object.hasOwn(keys, key)) correct("relabel", keys[key]);
    else if (key === "Enter") correct("confirm");
    else if (key === "x" || key === "Delete") correct("reject");
    else if (key === "g") regroup(current);
    else if (key === "Escape") choose(current);
    else if (key === "[" || key === "]") lookAt(photo.options[photo.selectedIndex + (key === "]" ? 1 : -1)]?.value ?? photo.value);
    else return false;
    return true;
  }

  function receiveState(state) {
    if (state.opened) {
      const { samples, sample, photos } = state.opened;
      [cells, pictures, chosen].forEach((known) => known.clear());
      $("sample").replaceChildren(...samples.map((name) => new Option(name, name, false, name === sample)));
      $("photo").replaceChildren(...photos.map((name) => new Option(name, name)));
      [field, count] = [undefined, state.opened.count];
    }
    const added = state.cells.filter((cell) => !cells.has(cell.name));
    for (const name of state.removed) [cells, pictures, chosen].forEach((known) => known.delete(name));
    state.cells.forEach((cell) => cells.set(cell.name, cell));
    $("summary").innerHTML = state.summary; // escaped by its template
    $("gone").replaceChildren(state.gone.length ? make("h3", { textContent: "Corrections whose cell is gone: kept, and not counted" }) : "");
    for (const { text, image, x, y } of state.gone) {
      $("gone").append(make("button", { textContent: text, disabled: !image, onclick: () => lookAt(image, { x, y }) }));
    }
    if (state.opened || added.length || state.removed.length) {
      regroup(state.opened ? undefined : added[0]?.name ?? current);
      if (!state.opened) openPhoto($("photo").value, true);
    } else {
      state.cells.forEach((cell) => paint(cell.name));
      state.undo && state.touched.length ? choose(state.touched[0], {}, state.touched) : drawSide();
    }
  }

  function receive(message) {
    if (message.state) receiveState(message.state);
    for (const [name, url] of Object.entries(message.pictures ?? {})) {
      if (cells.has(name)) pictures.set(name, `url("${url}")`), paint(name);
    }
    if (message.field?.image === $("photo").value) field = message.field;
    if (message.pictures || message.field) drawSide();
    if (message.answer) (waiting = Math.max(0, waiting - 1)), watch();
    if (message.error) say(message.error, true);
    else if (message.said && !waiting) say(message.said);
  }

  for (const [key, label] of Object.entries(keys)) {
    const button = make("button");
    button.dataset.key = key;
    button.append(make("kbd", { textContent: key }), ` ${spoken(label).replace(" neutrophil", "")}`);
    $("own").form.before(button);
  }
  root.onkeydown = (event) => {
    if (event.target.matches("input, select") || (event.target.matches("button") && event.key === "Enter")) return;
    if (press(event.key.length === 1 ? event.key.toLowerCase() : event.key, event)) event.preventDefault(), event.stopPropagation();
  };
  root.onclick = (event) => {
    const { key, name } = event.target.closest("[data-key], [data-name]")?.dataset ?? {};
    if (key) press(key);
    else if (name && !event.altKey) choose(name, event);
    else if (event.target.closest(".field") && field) {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("field").getScreenCTM().inverse());
      lookAt(field.image, { x, y });
    }
    if (!event.target.closest("input, select, label")) root.focus({ preventScroll: true });
  };
  root.onchange = (event) => {
    if (event.target === $("sample")) model.send({ do: "open", sample: event.target.value });
    else if (event.target === $("filter")) regroup(current);
    else if (event.target === $("photo")) lookAt(event.target.value);
    else return;
    root.focus();
  };
  root.onsubmit = (event) => {
    event.preventDefault();
    if ($("own").value.trim()) correct("relabel", $("own").value);
    root.focus();
  };
  model.on("msg:custom", receive);
  model.send({ do: "open" });
  setTimeout(() => document.activeElement === document.body && root.focus({ preventScroll: true }), 200);
  return () => (model.off("msg:custom", receive), inView.disconnect());
}

export default { render };
