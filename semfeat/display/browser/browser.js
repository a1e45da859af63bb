// The topic browser's front end, for the widget (`render`) and for HTML files (`renderFile`).
// Python computes the statistics. This module only adds, sorts and filters shares, and draws.
// Users' text enters the page only as text nodes and property values.

/**
 * @typedef {number[]} Crop Image index, probability, and left, top, width and height as fractions.
 *
 * @typedef {object} Topic
 * @property {string} colour
 * @property {number} stability
 * @property {number[]} similarities To each topic, from 0 to 1.
 * @property {number} position Rank in an order that makes similar topics adjacent.
 * @property {Crop[]} typical
 * @property {Crop[]} borderline
 *
 * @typedef {object} Content
 * @property {string} [title]
 * @property {string} fingerprint
 * @property {string[]} files The name of each image.
 * @property {(number[] | null)[]} shares By image and topic, or null if the image is unreadable.
 * @property {[string, string[]][]} columns The name and the values of each column of metadata.
 * @property {string} groupColumn The column of groups, or an empty string.
 * @property {Topic[]} topics
 *
 * @typedef {[number, number | null, number | null, number | null]} Estimate Mean, low, high and p.
 *
 * @typedef {object} Prevalence
 * @property {string} name The column.
 * @property {string[]} levels
 * @property {number[]} counts The number of images at each level.
 * @property {boolean} isTrend Whether the estimates lie on a fitted curve.
 * @property {Record<string, Estimate[]>} estimates By set of topics, such as "3,7", and level.
 *
 * @typedef {{names: string[], prevalence: Prevalence[]}} Naming
 *
 * @typedef {object} Picture
 * @property {string} url Data URL of the image.
 * @property {string} map The topic of each pixel, deflated and in base64.
 * @property {[number, number]} size Width and height of the map.
 * @property {number[][]} labels The x, y and radius of a disc inside each region of the map.
 *
 * @typedef {object} Host What differs between the widget and a file.
 * @property {(image: number, detail: number) => Promise<Picture | null>} fetchPicture
 * @property {(names: Record<number, string>) => void} saveNames
 * @property {(route: string, replace: boolean) => void} navigate
 * @property {() => void} goBack
 * @property {string} [id] The element's id, in a file.
 * @property {Record<number, Picture>} [pictures] All that a file holds.
 *
 * @typedef {object} Entry The topics of one name, which are shown as one.
 * @property {number} id The lowest of their numbers.
 * @property {number[]} topics
 * @property {number[]} shares Their sum in each image, or NaN.
 * @property {number} mean
 * @property {string} colour
 * @property {number[]} rgba
 *
 * @typedef {{image: number, detail: number, picture: string, error?: string}} Reply
 * @typedef {object} Model
 * @property {{(name: "data"): Content, (name: "value"): Naming}} get
 * @property {(message: object) => void} send
 * @property {(event: string, listener: (reply: Reply) => void) => void} on
 * @property {(event: string, listener: (reply: Reply) => void) => void} off
 *
 * @typedef {Node | string | false} Child
 */

const MIN_STABILITY = 0.9;
const PAGE_SIZE = 48;
const TOP_COUNT = 12; // as in content.py
const MAX_OPTIONS = 500;
const LARGE_DETAIL = 4;
const TILE_SIDE = 320;
const CLEAR = [0, 0, 0, 0];
const FADED = [250, 250, 248, 170];
const INSIDE = { key: 1, fill: CLEAR, edge: CLEAR };
// As in images/tables.py, whose reader removes the apostrophe again.
const NEEDS_ESCAPE = /^(?:(?![+-][\d.]+$)'*[\s=+\-@＝＋－＠]|.*\s$)/s;

/**
 * Create an element from a selector such as "p.muted", whose classes get the prefix "sf-".
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} selector
 * @param {Record<string, unknown>} properties
 * @param {...Child} children
 */
function create(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(/** @type {Tag} */ (tag));
  element.classList.add(...classes.map((name) => `sf-${name}`));
  element.append(...children.filter((child) => child !== false));
  return Object.assign(element, properties);
}

/** @param {...Child} children */
const createHint = (...children) => create("p.muted", {}, ...children);
/** @param {number} count */
const formatCount = (count) => count.toLocaleString("en");
/** @param {number} share */
const formatShare = (share) =>
  share > 0 && share < 5e-4 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
/** @param {number[]} values */
const computeSum = (values) => values.reduce((sum, value) => sum + (value || 0), 0);

/**
 * Create a labelled drop-down list.
 * @param {string} label
 * @param {string[][]} options The value and the text of each.
 * @param {string} value
 * @param {(value: string) => void} onSelect
 */
function createSelect(label, options, value, onSelect) {
  const select = create("select", {}, ...options.map(([key, text]) => new Option(text, key)));
  Object.assign(select, { value, ariaLabel: label, onchange: () => onSelect(select.value) });
  return create("label", {}, label, select);
}

/**
 * Save a table as CSV that is safe in a spreadsheet.
 * @param {string} fileName
 * @param {(string | number)[][]} rows
 */
function downloadCsv(fileName, rows) {
  /** @param {string | number} cell */
  const formatCell = (cell) => {
    if (typeof cell === "number") return Number.isNaN(cell) ? "" : +cell.toFixed(6);
    return `"${NEEDS_ESCAPE.test(cell) ? "'" : ""}${cell.replaceAll('"', '""')}"`;
  };
  const lines = rows.map((row) => `${row.map(formatCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  create("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Picture} picture */
async function decodePicture(picture) {
  const image = create("img", { src: picture.url });
  const bytes = Uint8Array.from(atob(picture.map), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const [buffer] = await Promise.all([new Response(stream).arrayBuffer(), image.decode()]);
  return { ...picture, image, topics: new Uint8Array(buffer) };
}

/**
 * Paint a part of a map on a canvas, which is resized to fit it.
 * @param {HTMLCanvasElement} canvas
 * @param {{topics: Uint8Array, size: number[]}} map
 * @param {number[]} box Left, top, width and height, as fractions.
 * @param {number} maxSide
 * @param {number} edgeWidth
 * @param {{key: number, fill: number[], edge: number[]}[]} styles RGBA colours, by topic. A pixel
 *   is an edge if one of a greater key is within `edgeWidth`, a fraction of the canvas's side.
 */
function paintMap(canvas, { topics, size: [columns, rows] }, box, maxSide, edgeWidth, styles) {
  const [left, top, boxWidth, boxHeight] = box.map((value, i) => value * (i % 2 ? rows : columns));
  const step = Math.max(1, boxWidth / maxSide, boxHeight / maxSide);
  const [width, height] = [boxWidth, boxHeight].map((side) => Math.ceil(side / step));
  const radius = Math.ceil(edgeWidth * Math.max(width, height));
  /** @type {(x: number, y: number) => (typeof styles)[number]} */
  const getStyle = (x, y) => {
    const row = Math.min(Math.max(Math.floor(top + y * step), 0), rows - 1);
    const column = Math.min(Math.max(Math.floor(left + x * step), 0), columns - 1);
    return styles[topics[row * columns + column]];
  };
  const pixels = new ImageData(width, height);
  for (let y = 0, i = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const { key, fill, edge } = getStyle(x, y);
      const isRowEdge = getStyle(x - radius, y).key > key || getStyle(x + radius, y).key > key;
      const isEdge = getStyle(x, y - radius).key > key || getStyle(x, y + radius).key > key;
      for (const level of isEdge || isRowEdge ? edge : fill) pixels.data[i++] = level;
    }
  }
  Object.assign(canvas, { width, height }).getContext("2d")?.putImageData(pixels, 0, 0);
}

/** One instance of the browser. All its state is in its own fields and elements. */
class Browser {
  route = new URLSearchParams();
  opacity = 0.4;
  column = "0";
  /** @type {Entry[]} In descending order of share. */
  entries = [];
  /** @type {Entry[]} By topic. */
  entryOf = [];
  /** @type {number[]} The images that Previous and Next step through. */
  sequence = [];
  /** @type {Map<string, number>} By route. */
  scrollOffsets = new Map();
  /** @type {WeakMap<Element, () => void>} Called when a tile first becomes visible. */
  loaders = new WeakMap();
  drawPrevalence = () => {};
  status = create("p.warning", { role: "alert" });
  view = create("div.view");
  observer = new IntersectionObserver((changes) => {
    for (const { target } of changes.filter((change) => change.isIntersecting)) {
      this.observer.unobserve(target);
      this.loaders.get(target)?.();
    }
  });

  /**
   * @param {HTMLElement} parent
   * @param {Content} content
   * @param {Naming} naming
   * @param {Host} host
   */
  constructor(parent, content, naming, host) {
    this.content = content;
    this.host = host;
    this.names = [...naming.names];
    this.prevalence = naming.prevalence;
    this.indices = content.files.map((_, image) => image);
    this.readableCount = content.shares.filter(Boolean).length;
    this.states = content.shares.map((row, image) => {
      if (!row) return "unreadable";
      return !host.pictures || image in host.pictures ? "included" : "left out";
    });
    const collator = new Intl.Collator(undefined, { numeric: true });
    const maxLevels = Math.min(Math.max(this.indices.length / 2, 30), MAX_OPTIONS);
    /** @type {[string, string[]][]} */
    const columns = [...content.columns, ["picture", this.states]];
    this.filters = columns.flatMap(([name, values], index) => {
      const levels = [...new Set(values)];
      if (levels.length < 2 || levels.length > maxLevels) return [];
      const key = values === this.states ? "picture" : `column${index}`;
      return [{ name, values, key, levels: levels.sort(collator.compare) }];
    });
    this.mergeTopics();

    this.tabs = [this.createLink("", "Topics"), this.createLink("images", "Images")];
    const downloadNames = () => {
      const rows = this.names.map((name, topic) => [topic, name, content.fingerprint]);
      downloadCsv("names.csv", [["topic", "name", "fit"], ...rows]);
    };
    const toolbar = create(
      "div.toolbar",
      {},
      create("button", { onclick: host.goBack, ariaLabel: "Back", title: "Back" }, "←"),
      create("strong", {}, content.title ?? "Topic browser"),
      ...this.tabs,
      create("button", { onclick: downloadNames, ariaLabel: "Download names.csv" }, "↓ names.csv"),
    );
    this.root = create("div.browser", {}, toolbar, this.status, this.view);
    this.root.dataset.lmSuppressShortcuts = "true"; // keys go to the controls, not to JupyterLab
    parent.append(this.root);
  }

  /** Build an entry for each distinct name. */
  mergeTopics() {
    this.entries = [...new Set(this.names)].map((name) => {
      const topics = this.names.flatMap((other, topic) => (other === name ? [topic] : []));
      const shares = this.content.shares.map((row) =>
        row ? topics.reduce((sum, topic) => sum + row[topic], 0) : Number.NaN,
      );
      const { colour } = this.content.topics[topics[0]];
      const rgba = [1, 3, 5, 7].map((i) => Number.parseInt(`${colour}ff`.slice(i, i + 2), 16));
      const mean = computeSum(shares) / this.readableCount;
      const entry = { id: topics[0], topics, shares, mean, colour, rgba };
      for (const topic of topics) this.entryOf[topic] = entry;
      return entry;
    });
    this.entries.sort((a, b) => b.mean - a.mean);
  }

  /**
   * Apply names. Unless they merge or split topics, only text changes, and no control is replaced.
   * @param {Record<number, string>} names
   */
  applyNames(names) {
    const getPartition = () => String(this.names.map((name) => this.names.indexOf(name)));
    const previous = getPartition();
    Object.assign(this.names, names);
    for (const element of this.view.querySelectorAll("[data-topic]")) {
      const topic = Number(element.getAttribute("data-topic"));
      if (!(topic in names)) continue;
      if (element instanceof HTMLInputElement) element.value = this.getGivenName(topic);
      else element.textContent = this.getName(topic);
    }
    if (getPartition() === previous) return;
    this.mergeTopics();
    setTimeout(() => this.show(String(this.route))); // after Tab has moved the focus
  }

  /** @param {number} topic */
  getGivenName(topic) {
    return this.names[topic] === `topic_${topic}` ? "" : this.names[topic];
  }

  /** @param {number} topic */
  getName(topic) {
    return this.getGivenName(topic) || `Topic ${topic}`;
  }

  /**
   * Draw the view of a route: "", "topic=3", "image=12", or "images" with its filters.
   * @param {string} route
   */
  show(route) {
    const focused = this.view.contains(document.activeElement) && document.activeElement;
    const focusedTopic = focused instanceof HTMLInputElement && focused.dataset.topic;
    this.scrollOffsets.set(String(this.route), this.view.scrollTop);
    this.route = new URLSearchParams(route);
    this.observer.disconnect();
    const entry = this.entryOf[Number(this.route.get("topic") ?? -1)];
    const image = Number(this.route.get("image") ?? -1);
    const isImage = image in this.indices;
    let children;
    if (this.route.has("images")) children = this.createImagesView();
    else if (isImage) children = this.createImageView(image);
    else children = entry ? this.createTopicView(entry) : this.createOverview();
    this.view.replaceChildren(create("div.page", {}, ...children));
    this.view.scrollTop = this.scrollOffsets.get(String(this.route)) ?? 0;
    for (const [index, tab] of this.tabs.entries()) {
      tab.ariaCurrent = String(index === Number(isImage || this.route.has("images")));
    }
    const id = focusedTopic ? this.entryOf[+focusedTopic].id : -1;
    const input = this.view.querySelector(`input[data-topic="${id}"]`);
    if (focused) this.focusElement(input ?? undefined);
    if (focused && !input) this.root.scrollIntoView({ block: "nearest" });
  }

  /** @param {Element | null} element */
  focusElement(element = this.view.querySelector("h2")) {
    if (element instanceof HTMLElement) element.focus({ preventScroll: true });
  }

  /**
   * @param {string} route
   * @param {...Child} children
   */
  createLink(route, ...children) {
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      if (this.host.id && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
      event.preventDefault();
      event.stopPropagation();
      this.host.navigate(route, false);
    };
    return create("a", { href: `#${this.host.id ?? ""}:${route}`, onclick }, ...children);
  }

  /**
   * Create a topic's number, on its colour.
   * @param {number} topic
   */
  createBadge(topic) {
    const { colour, rgba } = this.entryOf[topic];
    const text = 0.3 * rgba[0] + 0.59 * rgba[1] + 0.11 * rgba[2] > 115 ? "#000" : "#fff";
    return create("b.badge", { style: `background:${colour};color:${text}` }, String(topic));
  }

  /** @param {number} topic */
  createName(topic) {
    const name = create("span.name", {}, this.getName(topic));
    name.dataset.topic = String(topic);
    return name;
  }

  /**
   * @param {Entry} entry
   * @param {...Child} children
   */
  createChip({ id }, ...children) {
    const link = this.createLink(`topic=${id}`, this.createBadge(id), this.createName(id));
    link.append(create("span.muted", {}, ...children));
    return Object.assign(link, { className: "sf-chip" });
  }

  /** @param {number[]} topics The topics that the field renames. */
  createNameField(topics) {
    const input = create("input.field", {
      value: this.getGivenName(topics[0]),
      placeholder: `Name topic ${topics[0]}…`,
      ariaLabel: `Name of topic ${topics.join(", ")}`,
      onchange: () => {
        const name = input.value.trim();
        const names = Object.fromEntries(topics.map((topic) => [topic, name || `topic_${topic}`]));
        this.host.saveNames(names);
        this.applyNames(names);
      },
    });
    input.onkeydown = (event) => {
      // JupyterLab cancels the change event that Enter would cause.
      if (event.key === "Enter" && !event.isComposing) input.dispatchEvent(new Event("change"));
    };
    input.dataset.topic = String(topics[0]);
    return input;
  }

  /** @param {number[]} topics */
  createWarning(topics) {
    const stability = Math.min(...topics.map((topic) => this.content.topics[topic].stability));
    const title = `Stability ${stability.toFixed(2)}: a refit may divide this area differently.`;
    const text = topics.length > 1 ? "⚠ unstable parts" : "⚠ unstable";
    return stability < MIN_STABILITY && create("span.warning", { title }, text);
  }

  /**
   * Create a link to an image, with a picture that loads when it is scrolled into view.
   * @param {number} image
   * @param {Child[]} caption
   * @param {Entry} [entry] The topics to outline.
   * @param {number[]} [box] The part to show.
   */
  createTile(image, caption, entry, box = [0, 0, 1, 1]) {
    const state = this.states[image];
    const frame = create("span.frame", {}, state !== "included" && `picture ${state}`);
    this.observer.observe(frame);
    this.loaders.set(frame, async () => {
      const encoded = state === "included" && (await this.host.fetchPicture(image, 0));
      if (!encoded) return;
      const [picture, canvas] = [await decodePicture(encoded), create("canvas")];
      const outside = entry ? { key: 0, fill: FADED, edge: entry.rgba } : INSIDE;
      const styles = this.entryOf.map((other) => (other === entry ? INSIDE : outside));
      paintMap(canvas, picture, box, TILE_SIDE, 0.013, styles);
      const { width, height } = picture.image;
      const [x, y, w, h] = box.map((value, i) => value * (i % 2 ? height : width));
      const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
      context.globalCompositeOperation = "destination-over";
      context.imageSmoothingQuality = "high";
      context.drawImage(picture.image, x, y, w, h, 0, 0, canvas.width, canvas.height);
      frame.replaceChildren(canvas);
    });
    const link = this.createLink(`image=${image}`, frame, create("span.caption", {}, ...caption));
    return Object.assign(link, { className: "sf-tile", title: this.content.files[image] });
  }

  /**
   * List an entry's crops: from each of its topics in turn, and from different images first.
   * @param {Entry} entry
   * @param {"typical" | "borderline"} kind
   */
  listCrops({ topics }, kind) {
    const lists = topics.map((topic) => this.content.topics[topic][kind]);
    const ranked = lists.flatMap((crops) => crops.map((crop, rank) => ({ crop, rank })));
    const crops = ranked.sort((a, b) => a.rank - b.rank).map(({ crop }) => crop);
    const distinct = crops.filter((crop) => crop === crops.find(([image]) => image === crop[0]));
    return [...new Set([...distinct, ...crops])];
  }

  /**
   * List the other entries, most similar first.
   * @param {Entry} entry
   */
  listSimilar(entry) {
    const rows = entry.topics.map((topic) => this.content.topics[topic].similarities);
    const scores = this.names.map(() => 0);
    for (const [topic, { id }] of this.entryOf.entries()) {
      for (const row of rows) scores[id] = Math.max(scores[id], row[topic]);
    }
    const others = this.entries.filter((other) => other !== entry);
    return others.sort((a, b) => scores[b.id] - scores[a.id]);
  }

  /** @param {Entry} entry */
  createCard(entry) {
    const { id, topics, mean } = entry;
    const tiles = this.listCrops(entry, "typical").slice(0, 3);
    const frames = tiles.map(([image, , ...box]) => this.createTile(image, [], entry, box));
    const crops = this.createLink(`topic=${id}`, ...frames.map((tile) => tile.children[0]));
    if (!tiles.length) crops.append(create("span.frame", {}, "not in these images"));
    Object.assign(crops, { className: "sf-crops", ariaLabel: `Open topic ${id}` });
    const field = this.createNameField(topics);
    const share = create("b", {}, formatShare(mean));
    const title = `Merges topics ${topics.join(", ")}`;
    const merged = topics.length > 1 && create("small", { title }, `+${topics.length - 1}`);
    const similar = this.listSimilar(entry).slice(0, 2);
    const chips = similar.map((other) => this.createChip(other));
    return create(
      "div.card",
      {},
      create("div.line", {}, this.createBadge(id), merged, field, share),
      crops,
      create(
        "div.line.muted",
        {},
        chips.length > 0 && "like",
        ...chips,
        this.createWarning(topics),
      ),
    );
  }

  /** Say which images have no picture, and why. */
  createNotes() {
    const texts = {
      "left out":
        "To keep this file small, some pictures are left out. The statistics cover every image. ",
      unreadable: "Some files could not be read, and are in no statistic. ",
    };
    return Object.entries(texts).map(([state, text]) => {
      const count = this.states.filter((other) => other === state).length;
      const link = this.createLink(`images&picture==${state}`, `List them (${formatCount(count)})`);
      return count > 0 && create("p.note", {}, text, link);
    });
  }

  /**
   * @param {Child[]} title
   * @param {...Child} controls
   */
  createHeading(title, ...controls) {
    return create("div.heading", {}, create("h2", { tabIndex: -1 }, ...title), ...controls);
  }

  createOverview() {
    const { topics } = this.content;
    const order = this.route.get("order") ?? "share";
    const entries = [...this.entries];
    if (order === "number") entries.sort((a, b) => a.id - b.id);
    if (order === "similarity")
      entries.sort((a, b) => topics[a.id].position - topics[b.id].position);
    const options = ["share", "similarity", "number"].map((name) => [name, name]);
    const select = createSelect("Order by", options, order, (value) => {
      this.host.navigate(`order=${value}`, true);
      this.show(`order=${value}`);
      this.focusElement(this.view.querySelector("select"));
    });
    const segments = entries.map(({ id, mean }) => {
      const title = `${this.getName(id)}: ${formatShare(mean)}`;
      const link = this.createLink(`topic=${id}`, this.createBadge(id));
      return Object.assign(link, { title, tabIndex: -1, style: `flex:${mean * 1e3} 0 0` });
    });
    const title = `${entries.length} topics in ${formatCount(this.readableCount)} images`;
    return [
      this.createHeading([title], select),
      createHint(
        "A topic's share is the part of an image that it covers. Give topics one name to merge them.",
      ),
      ...this.createNotes(),
      create("div.ribbon", { ariaHidden: "true" }, ...segments),
      create("div.cards", {}, ...entries.map((entry) => this.createCard(entry))),
    ];
  }

  /** @param {Entry} entry */
  createTopicView(entry) {
    const { id, topics, shares, mean } = entry;
    const images = this.indices.filter((image) => shares[image] > 0);
    this.sequence = images.sort((a, b) => shares[b] - shares[a]);
    /** @type {(title: string, hint: Child, style: string, items: Child[]) => Child} */
    const createSection = (title, hint, style, items) => {
      const grid = create(`div.${style}`, {}, ...items);
      return items.length > 0 && create("div", {}, create("h3", {}, title), createHint(hint), grid);
    };
    /** @param {"typical" | "borderline"} kind */
    const createCrops = (kind) =>
      this.listCrops(entry, kind)
        .slice(0, 8)
        .map(([image, p, ...box]) => this.createTile(image, [`p = ${p.toFixed(2)}`], entry, box));
    const tiles = images.slice(0, TOP_COUNT).map((image) => this.createImageTile(image, entry));
    const allLink = this.createLink(`images&topic=${id}&min=0`, "Sort and filter all the images");
    const cards = this.listSimilar(entry).slice(0, 3);
    const parts = topics.map((topic) => {
      const stability = `stability ${this.content.topics[topic].stability.toFixed(2)}`;
      const [badge, field] = [this.createBadge(topic), this.createNameField([topic])];
      const warning = this.createWarning([topic]);
      return create("div.line.part", {}, badge, field, createHint(stability), warning);
    });
    const count = formatCount(images.filter((image) => shares[image] >= 0.01).length);
    return [
      this.createHeading([this.createBadge(id), this.createName(id)], ...parts),
      createHint(`Mean share: ${formatShare(mean)}. Images with at least 1%: ${count}.`),
      createSection(
        "Typical",
        "Where its probability, p, is highest.",
        "squares",
        createCrops("typical"),
      ),
      createSection("Borderline", "Where it only just wins.", "squares", createCrops("borderline")),
      create(
        "div.split",
        {},
        createSection("Images with most of it", allLink, "tiles", tiles),
        this.prevalence.length > 0 && this.createPrevalence(entry),
      ),
      createSection(
        "Similar topics",
        "They have the most visual words in common with it.",
        "cards",
        cards.map((other) => this.createCard(other)),
      ),
    ];
  }

  /** @param {Entry} entry */
  createPrevalence(entry) {
    const chart = create("div.chart", { style: `--colour:${entry.colour}`, tabIndex: 0 });
    this.drawPrevalence = () =>
      chart.replaceChildren(...this.createChart(entry, this.prevalence[+this.column]));
    this.drawPrevalence();
    const options = this.prevalence.map(({ name }, index) => [String(index), name]);
    const select = createSelect("Prevalence by", options, this.column, (value) => {
      this.column = value;
      this.drawPrevalence();
    });
    return create("div", {}, create("h3", {}, select), chart);
  }

  /**
   * Draw the estimates. Those of topics that were merged after Python ran add, but not intervals.
   * @param {Entry} entry
   * @param {Prevalence} prevalence
   */
  createChart({ topics }, { levels, counts, isTrend, estimates }) {
    const exact = estimates[String(topics)];
    /** @type {Estimate[]} */
    const rows =
      exact ??
      levels.map((_, i) => [computeSum(topics.map((z) => estimates[z][i][0])), null, null, null]);
    const maximum = Math.max(...rows.map(([mean, , high]) => high ?? mean), 1e-3);
    /** @param {number} share */
    const scale = (share) => `${(100 * share) / maximum}%`;
    const lines = rows.map(([mean, low, high], i) => {
      const hasInterval = low !== null && high !== null;
      const bar =
        hasInterval && create("i", { style: `left:${scale(low)};width:${scale(high - low)}` });
      const dot = create(hasInterval ? "b" : "b.hollow", { style: `left:${scale(mean)}` });
      const range = hasInterval ? `${formatShare(low)}–${formatShare(high)}` : "no interval";
      return create(
        "div.estimate",
        {},
        create("span", {}, levels[i], create("small", {}, `n = ${formatCount(counts[i])}`)),
        create("span.axis", {}, bar, dot),
        create("span", {}, formatShare(mean), create("small", {}, range)),
      );
    });
    const p = rows[0][3];
    const { groupColumn } = this.content;
    const missingCount = this.readableCount - computeSum(counts);
    const remedy = this.host.id ? "Write the browser again with names.csv." : "Waiting for Python.";
    return [
      createHint(
        isTrend ? "A fitted trend, not the observed means" : "Mean share",
        exact ? ", with 95% intervals. " : `, summed. Intervals cannot be summed. ${remedy} `,
        p !== null && `Adjusted p ${p < 0.001 ? "< 0.001" : `= ${p.toFixed(3)}`}. `,
        !!exact && !!groupColumn && `Images of one ${groupColumn} are not treated as independent. `,
        missingCount > 0 && `Images with no value: ${formatCount(missingCount)}.`,
      ),
      ...lines,
    ];
  }

  /**
   * @param {number} image
   * @param {Entry} [entry]
   */
  createImageTile(image, entry) {
    const share = !!entry && create("b", {}, `${formatShare(entry.shares[image])} `);
    return this.createTile(image, [share, this.content.files[image]], entry);
  }

  /** List the images that pass the route's filters. */
  selectImages() {
    const { files, columns } = this.content;
    const words = (this.route.get("search") ?? "").normalize().toLowerCase().match(/\S+/g);
    const filters = this.filters.flatMap(({ key, values }) => {
      const level = this.route.get(key); // prefixed by "=", since a level may be empty
      return level ? [{ values, level: level.slice(1) }] : [];
    });
    const shares = this.entryOf[Number(this.route.get("topic") || -1)]?.shares;
    const minimum = Number(this.route.get("min")) / 100;
    const images = this.indices.filter((image) => {
      if (shares && !(shares[image] >= minimum)) return false;
      if (!filters.every(({ values, level }) => values[image] === level)) return false;
      if (!words) return true;
      const text = [files[image], ...columns.map(([, values]) => values[image])].join(" ");
      return words.every((word) => text.normalize().toLowerCase().includes(word));
    });
    return shares ? images.sort((a, b) => shares[b] - shares[a]) : images;
  }

  /** Save the selected images' shares and metadata, under distinct headers. */
  exportSelection() {
    const { files, columns } = this.content;
    const entries = this.entries.toSorted((a, b) => a.id - b.id);
    const header = ["path"];
    for (let name of [...entries.map(({ id }) => this.names[id]), ...columns.map(([key]) => key)]) {
      while (header.includes(name)) name += header.length > entries.length ? "_metadata" : "_share";
      header.push(name);
    }
    const table = [files, ...entries.map(({ shares }) => shares), ...columns.map(([, v]) => v)];
    const rows = this.sequence.map((image) => table.map((values) => values[image]));
    downloadCsv("selection.csv", [header, ...rows]);
  }

  createImagesView() {
    const [count, grid] = [create("span", { role: "status" }), create("div.tiles")];
    const showMore = () => {
      const shownCount = grid.children.length;
      setFilter("count", String(shownCount + PAGE_SIZE));
      this.focusElement(grid.children[shownCount]);
    };
    const more = create("button", { onclick: showMore }, "Show more");
    const update = () => {
      this.sequence = this.selectImages();
      const counts = [this.sequence.length, this.indices.length].map(formatCount);
      count.textContent = `${counts.join(" of ")} images`;
      const entry = this.entryOf[Number(this.route.get("topic") || -1)];
      const limit = Number(this.route.get("count")) || PAGE_SIZE;
      const images = this.sequence.slice(grid.children.length, limit);
      grid.append(...images.map((image) => this.createImageTile(image, entry)));
      more.hidden = limit >= this.sequence.length;
    };
    /** @type {(key: string, value: string) => void} */
    const setFilter = (key, value) => {
      if (key !== "count") grid.replaceChildren();
      this.route.delete("count");
      this.route.set(key, value);
      this.host.navigate(String(this.route), true);
      update();
    };
    /** @type {(label: string, key: string, properties: object) => Child} */
    const createInput = (label, key, properties) => {
      const input = create("input", { ...properties, value: this.route.get(key) ?? "" });
      input.oninput = () => setFilter(key, input.value);
      return create("label", {}, label, input);
    };
    /** @type {(label: string, key: string, options: string[][]) => Child} */
    const createFilter = (label, key, options) =>
      createSelect(label, [["", "any"], ...options], this.route.get(key) ?? "", (value) =>
        setFilter(key, value),
      );
    const topics = this.entries.map(({ id }) => [String(id), `${id}: ${this.getName(id)}`]);
    const controls = [
      createInput("Search", "search", { type: "search", placeholder: "any text" }),
      createFilter("Topic", "topic", topics),
      createInput("Minimum share (%)", "min", { type: "number", min: 0, max: 100, step: "any" }),
      ...this.filters.map(({ name, key, levels }) => {
        const options = levels.map((level) => [`=${level}`, level || "(no value)"]);
        return createFilter(name, key, options);
      }),
    ];
    update();
    const button = create("button", { onclick: () => this.exportSelection() }, "Export as CSV");
    const form = create("div.filters", {}, ...controls);
    return [this.createHeading([count], button), ...this.createNotes(), form, grid, more];
  }

  /** @param {number} image */
  createImageView(image) {
    const state = this.states[image];
    const stage = create("div.stage", {}, state === "included" ? "loading…" : `picture ${state}`);
    /** @type {(entry?: Entry) => void} */
    let highlight = () => {};
    const present = this.entries.filter(({ shares }) => shares[image] > 0);
    present.sort((a, b) => b.shares[image] - a.shares[image]);
    const legend = present.map((entry) => {
      const chip = this.createChip(entry, formatShare(entry.shares[image]));
      chip.style.setProperty("--share", `${100 * entry.shares[image]}%`);
      chip.onpointerenter = chip.onfocus = () => highlight(entry);
      chip.onpointerleave = chip.onblur = () => highlight();
      return chip;
    });
    if (state === "included") {
      this.host.fetchPicture(image, LARGE_DETAIL).then(async (picture) => {
        if (picture) highlight = this.drawStage(stage, await decodePicture(picture), image);
        else stage.textContent = "picture unreadable";
      });
    }
    const slider = create("input", { type: "range", max: 1, step: 0.05, value: this.opacity });
    const applyOpacity = () => {
      this.opacity = slider.valueAsNumber;
      stage.style.setProperty("--opacity", slider.value);
    };
    slider.oninput = applyOpacity;
    applyOpacity();
    const metadata = this.content.columns.flatMap(([name, values]) => {
      const [value, filter] = [values[image], this.filters.find((f) => f.values === values)];
      const link =
        filter && this.createLink(`images&${filter.key}==${encodeURIComponent(value)}`, value);
      return value ? [create("dt", {}, name), create("dd", {}, link ?? value)] : [];
    });
    const sequence = this.sequence.includes(image) ? this.sequence : this.indices;
    const steps = ["Previous", "Next"].map((text, i) => {
      const other = sequence[sequence.indexOf(image) + 2 * i - 1];
      const onclick = () => {
        this.host.navigate(`image=${other}`, false);
        this.focusElement(this.view.querySelectorAll("button")[i]);
      };
      return create("button", { onclick, disabled: other === undefined }, text);
    });
    const control = create("label", { hidden: state !== "included" }, "Map opacity", slider);
    const sidebar = [create("div.legend", {}, ...legend), create("dl", {}, ...metadata)];
    return [
      this.createHeading([this.content.files[image]], control, create("div.line", {}, ...steps)),
      create("div.split.viewer", {}, stage, create("div", {}, ...sidebar)),
    ];
  }

  /**
   * Draw an image with its map, a number in each region, and a tooltip.
   * @param {HTMLElement} stage
   * @param {Awaited<ReturnType<typeof decodePicture>>} picture
   * @param {number} image
   * @returns {(entry?: Entry) => void} A function that highlights one entry, or none.
   */
  drawStage(stage, picture, image) {
    const [width, height] = picture.size;
    const [canvas, tooltip] = [create("canvas"), create("span.tooltip", { hidden: true })];
    /** @type {(x: number, y: number) => Entry} */
    const getEntry = (x, y) => this.entryOf[picture.topics[y * width + x]];
    /** @param {MouseEvent} event */
    const getPointedEntry = ({ offsetX, offsetY }) => {
      const fractions = [offsetX / canvas.clientWidth, offsetY / canvas.clientHeight];
      const [x, y] = fractions.map((f, i) => Math.min(Math.max(f, 0), 0.9999) * picture.size[i]);
      return getEntry(Math.floor(x), Math.floor(y));
    };
    canvas.onclick = (event) => this.host.navigate(`topic=${getPointedEntry(event).id}`, false);
    canvas.onpointermove = (event) => {
      const entry = getPointedEntry(event);
      tooltip.replaceChildren(this.createChip(entry, formatShare(entry.shares[image])));
      const shift = (-100 * event.offsetX) / canvas.clientWidth;
      const style = `left:${event.offsetX}px;top:${event.offsetY}px;translate:${shift}% -140%`;
      Object.assign(tooltip, { style, hidden: false });
    };
    canvas.onpointerleave = () => Object.assign(tooltip, { hidden: true });
    const labels = picture.labels.map(([x, y, radius]) => {
      const { id } = getEntry(x, y);
      const name = radius > width / 16 && !!this.getGivenName(id) && this.createName(id);
      const style = `left:${(100 * x) / width}%;top:${(100 * y) / height}%`;
      return create("span.label", { style, ariaHidden: "true" }, this.createBadge(id), name);
    });
    picture.image.alt = this.content.files[image];
    stage.style.setProperty("--ratio", String(width / height));
    stage.replaceChildren(picture.image, canvas, ...labels, tooltip);
    /** @param {Entry} [selected] */
    const highlight = (selected) => {
      const styles = this.entryOf.map((entry) => {
        if (!selected) return { key: entry.id, fill: entry.rgba, edge: [255, 255, 255, 255] };
        return entry === selected ? INSIDE : { key: 0, fill: FADED, edge: selected.rgba };
      });
      stage.classList.toggle("sf-highlighted", !!selected);
      paintMap(
        canvas,
        picture,
        [0, 0, 1, 1],
        Number.POSITIVE_INFINITY,
        selected ? 0.004 : 0.001,
        styles,
      );
    };
    highlight();
    return highlight;
  }
}

/**
 * Start the browser that page.py has embedded in a file. Its route is the URL's fragment.
 * @param {string} id The id of its element.
 */
export function renderFile(id) {
  const element = /** @type {HTMLElement} */ (document.getElementById(id));
  /** @type {[[Content, Naming], Record<number, Picture>]} */
  const [[content, naming], pictures] = JSON.parse(
    document.getElementById(`${id}-data`)?.textContent ?? "",
  );
  // Edits apply only to this fit, and only until the file is written with other names.
  const storageKey = JSON.stringify(["semfeat", id, content.fingerprint, naming.names]);
  /** @param {Record<number, string>} [names] Edits to store. */
  const updateStorage = (names) => {
    try {
      const edits = { ...JSON.parse(localStorage.getItem(storageKey) ?? "{}"), ...names };
      if (names) localStorage.setItem(storageKey, JSON.stringify(edits));
      return edits;
    } catch {
      if (names) browser.status.textContent = "Names cannot be stored here. Download names.csv.";
    }
  };
  const names = Object.assign([...naming.names], updateStorage());
  const browser = new Browser(
    element,
    content,
    { ...naming, names },
    {
      id,
      pictures,
      fetchPicture: async (image) => pictures[image],
      saveNames: updateStorage,
      goBack: () => history.back(),
      navigate(route, replace) {
        const state = { ...history.state, [id]: route };
        history[replace ? "replaceState" : "pushState"](state, "", `#${id}:${route}`);
        if (!replace) browser.show(route);
      },
    },
  );
  // The fragment holds one browser's route. Each history entry's state holds those of all.
  const followHistory = () => {
    const isTarget = location.hash.startsWith(`#${id}:`);
    const isNewLink = isTarget && history.state?.[id] === undefined;
    const route = isTarget
      ? location.hash.slice(id.length + 2)
      : (history.state?.[id] ?? String(browser.route));
    history.replaceState({ ...history.state, [id]: route }, "");
    if (String(new URLSearchParams(route)) !== String(browser.route) || !browser.view.firstChild)
      browser.show(route);
    if (isNewLink) {
      element.scrollIntoView();
      browser.focusElement();
    }
  };
  addEventListener("popstate", followHistory);
  followHistory();
}

/**
 * Start one view of the widget. JupyterLab owns the URL, so the view has its own history.
 * @param {{model: Model, el: HTMLElement}} context
 * @returns {() => void} A function that detaches the view from the model.
 */
function render({ model, el }) {
  /** @type {Map<string, PromiseWithResolvers<Picture | null>>} */
  const requests = new Map();
  const routes = [""];
  let naming = model.get("value");
  const browser = new Browser(el, model.get("data"), naming, {
    fetchPicture(image, detail) {
      const request = requests.get(`${image},${detail}`) ?? Promise.withResolvers();
      if (!requests.has(`${image},${detail}`)) model.send({ image, detail });
      requests.set(`${image},${detail}`, request);
      return request.promise;
    },
    saveNames: (names) => model.send({ names }),
    goBack() {
      if (routes.length > 1) routes.pop();
      browser.show(routes[routes.length - 1]);
    },
    navigate(route, replace) {
      routes[routes.length - Number(replace)] = route;
      if (!replace) browser.show(route);
    },
  });
  /** @param {Reply} reply */
  const handleReply = ({ image, detail, picture, error }) => {
    if (error) browser.status.textContent = error;
    else requests.get(`${image},${detail}`)?.resolve(JSON.parse(picture));
  };
  // Only the names that Python has changed are applied: others may still be in its queue.
  const handleNaming = () => {
    const previous = naming.names;
    naming = model.get("value");
    const changes = [...naming.names.entries()].filter(
      ([topic, name]) => name !== previous[topic] && name !== browser.names[topic],
    );
    browser.prevalence = naming.prevalence;
    browser.applyNames(Object.fromEntries(changes));
    browser.drawPrevalence();
  };
  model.on("msg:custom", handleReply);
  model.on("change:value", handleNaming);
  browser.show("");
  return () => {
    model.off("msg:custom", handleReply);
    model.off("change:value", handleNaming);
    browser.observer.disconnect();
  };
}

export default { render };
