// The labeller's front end. It draws the state that labeller.py sends, and reports each action in
// a self-contained message, so that the result does not depend on when the kernel handles it.

/**
 * @typedef {object} Tile
 * @property {number} image Index of the image in the collection.
 * @property {string} name File name.
 * @property {string} url Data URL of the thumbnail.
 * @property {string | null} label Saved label.
 * @property {string | null} colour Colour of that label.
 * @property {string | null} original Label that a second click restores.
 * @property {string} suggestion Suggested label, or an empty string.
 *
 * @typedef {object} State
 * @property {number} page Index of the page that `tiles` belongs to.
 * @property {Tile[]} tiles
 * @property {[string, string][]} classes Name and colour of each class. Entries are only appended.
 * @property {string} status
 * @property {string} error
 * @property {boolean} canUndo
 * @property {number} revision Incremented for each message, so that every reply causes a redraw.
 *
 * @typedef {object} Message The arguments of `Labeller.handle_message`.
 * @property {"open" | "toggle" | "fill" | "accept" | "undo"} action
 * @property {number} page
 * @property {string} label
 * @property {number} [image]
 * @property {string | null} [shown]
 *
 * @typedef {object} Model
 * @property {{(name: "value"): State, (name: "page_titles"): string[]}} get
 * @property {(message: Message) => void} send
 * @property {(event: string, listener: () => void) => void} on
 * @property {(event: string, listener: () => void) => void} off
 */

/**
 * Create an element as the last child of `parent`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {HTMLElement} parent
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function appendElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/**
 * Create a button as the last child of `parent`.
 * @param {HTMLElement} parent
 * @param {string} textContent
 * @param {() => void} onclick
 */
function appendButton(parent, textContent, onclick) {
  return appendElement(parent, "button", { type: "button", textContent, onclick });
}

/**
 * Build one view of the widget.
 * @param {{model: Model, el: HTMLElement}} context
 * @returns {() => void} A function that detaches the view from the model.
 */
function render({ model, el }) {
  const root = appendElement(el, "div", { className: "semfeat-labeller" });
  root.dataset.lmSuppressShortcuts = "true"; // keys go to the controls, not to notebook commands
  const appendRow = (className = "") => appendElement(root, "div", { className });

  const classRow = appendRow();
  const classField = appendElement(classRow, "label", { textContent: "class " });
  const classInput = appendElement(classField, "input", { placeholder: "type a name, then click" });
  const classButtons = appendElement(classRow, "div");

  const pageRow = appendRow();
  appendButton(pageRow, "Previous", () => openPage(-1));
  const pageSelect = appendElement(pageRow, "select", { ariaLabel: "page" });
  for (const textContent of model.get("page_titles")) {
    appendElement(pageSelect, "option", { textContent });
  }
  pageSelect.onchange = () => openPage(0);
  appendButton(pageRow, "Next", () => openPage(1));
  const undoButton = appendButton(pageRow, "Undo page labelling", () => sendMessage("undo"));

  const tileGrid = appendRow("semfeat-tiles");
  const fillRow = appendRow();
  appendButton(fillRow, "Give this class to the rest of the page", () => sendMessage("fill"));
  const acceptButton = appendButton(fillRow, "Accept these suggestions", () =>
    sendMessage("accept"),
  );
  const statusLine = appendElement(root, "div", { role: "status" });
  const errorLine = appendElement(root, "div", { role: "alert" });

  /** @type {Map<number, string | null>} Labels that are sent but not yet saved, by image index. */
  const pendingLabels = new Map();
  /** @type {((tile: Tile) => void)[]} */
  let tileUpdaters = [];
  let drawnPage = -1;

  /**
   * @param {Message["action"]} action
   * @param {Partial<Message>} [fields]
   */
  function sendMessage(action, fields) {
    model.send({ action, page: drawnPage, label: classInput.value, ...fields });
    statusLine.textContent = "Waiting for the kernel…";
  }

  /** @param {number} offset Number of pages after the selected one. */
  function openPage(offset) {
    const pageCount = pageSelect.length;
    pageSelect.selectedIndex = (pageSelect.selectedIndex + offset + pageCount) % pageCount;
    sendMessage("open", { page: pageSelect.selectedIndex });
  }

  /** @param {Tile} tile */
  function getShownLabel(tile) {
    const pending = pendingLabels.get(tile.image);
    return pending === undefined ? tile.label : pending;
  }

  /** @param {number} position Index of the tile on the page. */
  function toggleTile(position) {
    const tile = model.get("value").tiles[position];
    const [label, shown] = [classInput.value.trim(), getShownLabel(tile)];
    sendMessage("toggle", { image: tile.image, shown });
    if (label) {
      const restored = tile.original === label ? null : tile.original;
      pendingLabels.set(tile.image, shown === label ? restored : label);
      tileUpdaters[position](tile);
    }
  }

  /**
   * @param {Tile} tile
   * @param {number} position
   * @returns {(tile: Tile) => void} A function that updates the tile's caption and colour.
   */
  function appendTile({ name, url }, position) {
    const button = appendButton(tileGrid, "", () => toggleTile(position));
    button.title = name;
    appendElement(button, "img", { src: url, alt: name, draggable: false });
    const caption = appendElement(button, "span");
    return (tile) => {
      const [label, isPending] = [getShownLabel(tile), pendingLabels.has(tile.image)];
      caption.textContent = label ?? (tile.suggestion ? `${tile.suggestion}?` : "");
      caption.className = isPending ? "semfeat-pending" : label ? "semfeat-saved" : "";
      caption.style.borderTopColor = isPending ? "" : (tile.colour ?? "");
    };
  }

  // Elements are updated in place: replacing one would drop its focus, or a click in progress.
  function draw() {
    const state = model.get("value");
    pendingLabels.clear();
    if (state.page !== drawnPage) {
      tileGrid.replaceChildren();
      tileUpdaters = state.tiles.map(appendTile);
      drawnPage = state.page;
    }
    for (const [position, tile] of state.tiles.entries()) tileUpdaters[position](tile);
    for (const [name, colour] of state.classes.slice(classButtons.childElementCount)) {
      const button = appendButton(classButtons, name, () => {
        classInput.value = name;
      });
      button.style.borderLeft = `8px solid ${colour}`;
    }
    pageSelect.selectedIndex = state.page;
    undoButton.disabled = !state.canUndo;
    acceptButton.hidden = !state.tiles.some((tile) => tile.suggestion);
    statusLine.textContent = state.status;
    errorLine.textContent = state.error;
  }

  draw();
  model.on("change:value", draw);
  return () => model.off("change:value", draw);
}

export default { render };
