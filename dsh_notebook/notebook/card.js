// The live card. Python sends a tree of [tag, attributes, children], whose strings become text
// nodes. In JupyterLab the cell's output is always the static card, so that a saved notebook
// reads well; this module draws over it, and writes the result cells.

// Each card loads this module anew, so what outlasts a card is kept on the page.
const page = (globalThis.dshNotebook ??= { drafts: new Map(), uncover: new Map() });

function create(tree) {
  if (typeof tree === "string") return document.createTextNode(tree);
  const element = document.createElement(tree[0]);
  patch(element, tree);
  if (tree[0] === "textarea") element.value = page.drafts.get(tree[1].key) ?? "";
  if (element.matches(".dsh-fix")) {
    element.toggleAttribute("open", Boolean(element.querySelector("textarea").value));
  }
  return element;
}

function fits(old, tree) {
  if (typeof tree === "string") return old.nodeType === Node.TEXT_NODE;
  const same = (name) => old.getAttribute(name) === (tree[1][name] ?? null);
  return old.localName === tree[0] && same("class") && same("key");
}

// Elements are kept where they can be, so that focus, selections and open folds survive.
function patch(element, [, attributes, children]) {
  for (const [name, value] of Object.entries(attributes)) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
  const unused = [...element.childNodes];
  const wanted = children.map((child) => {
    const index = unused.findIndex((old) => fits(old, child));
    if (index < 0) return create(child);
    const [old] = unused.splice(index, 1);
    if (typeof child !== "string") patch(old, child);
    else if (old.data !== child) old.data = child;
    return old;
  });
  unused.forEach((old) => old.remove());
  wanted.forEach((child, index) => {
    const there = element.childNodes[index] ?? null;
    if (there !== child) element.insertBefore(child, there);
  });
}

// Ordinary widget messages wait behind a running cell; the control channel does not.
function send(model, content) {
  const kernel = model.widget_manager?.kernel;
  const type = model.get("control");
  if (!type || !kernel?.sendControlMessage) return model.send(content);
  const header = {
    msg_id: `${type}-${Math.random()}`,
    msg_type: type,
    session: kernel.clientId,
    username: kernel.username,
    date: new Date().toISOString(),
    version: "5.3",
  };
  content = { ...content, card: model.get("name") };
  const message = { channel: "control", header, parent_header: {}, metadata: {}, content };
  kernel.sendControlMessage({ ...message, buffers: [] }, false, true);
}

const notebookOf = (model) => model.widget_manager?.context?.model?.sharedModel;

function cellsOf(notebook) {
  const cards = (cell) =>
    (cell.getOutputs?.() ?? [])
      .filter(({ metadata }) => metadata?.dsh?.part === "card")
      .map(({ metadata, data }) => ({ metadata, data: { "text/plain": data["text/plain"] } }));
  return notebook?.cells?.map((cell) => ({
    id: cell.getId(),
    cell_type: cell.cell_type,
    source: cell.getSource(),
    metadata: { dsh: cell.getMetadata("dsh") ?? {} },
    outputs: cards(cell),
  }));
}

function handleTyping(model, root) {
  root.addEventListener("input", ({ target }) => {
    if (target.localName === "textarea") page.drafts.set(target.getAttribute("key"), target.value);
  });
  root.addEventListener("keydown", (event) => {
    if (event.target.localName !== "textarea") return;
    event.stopPropagation(); // for front ends that know no data-lm-suppress-shortcuts
    if (event.key !== "Enter" || event.isComposing || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.target.parentNode.querySelector('[name="fix"]')?.click();
  });
  model.on("msg:custom", ({ corrected }) => {
    page.drafts.delete(corrected);
    const box = corrected && root.querySelector(`textarea[key="${corrected}"]`);
    if (!box) return;
    if (box.parentNode.contains(document.activeElement)) root.focus({ preventScroll: true });
    box.value = "";
    box.parentNode.removeAttribute("open");
  });
}

function draw(model) {
  const root = create(["div", { class: "dsh-live-card", "data-lm-suppress-shortcuts": "" }, []]);
  const update = () => {
    const focused = root.contains(document.activeElement);
    patch(root, ["div", {}, [model.get("tree") ?? ""]]);
    if (focused && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
  };
  root.tabIndex = -1;
  root.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    const box = button.closest(".dsh-fix")?.querySelector("textarea");
    if (button.name === "open-fix") return box.parentNode.toggleAttribute("open") && box.focus();
    const question = button.getAttribute("data-confirm");
    if (question && button.textContent !== question) {
      button.firstChild.data = question;
      return button.addEventListener("blur", update, { once: true });
    }
    const unconfined = root.querySelector(".dsh-consent input")?.checked ?? false;
    // A pasted copy of a cell shows the same card, so say which cell was clicked in.
    const cells = cellsOf(notebookOf(model));
    const host = cells?.[root.closest(".jp-Cell")?.dataset.windowedListIndex]?.id;
    const click = { command: button.name, seen: button.value, unconfined, cells, host };
    if (button.dataset.solution) click.solution = Number(button.dataset.solution);
    if (box && !box.value.trim()) return box.focus();
    send(model, box ? { ...click, step: Number(button.dataset.step), words: box.value } : click);
  });
  handleTyping(model, root);
  model.on("change:tree", update);
  update();
  return root;
}

function applyEdit(notebook, { id, old, cell, after, plan, bundle }) {
  const indexOf = (wanted) => notebook.cells.findIndex((each) => each.getId() === wanted);
  const index = indexOf(id);
  const there = notebook.cells[index];
  if (bundle) {
    if (there) replaceCard(there, plan, bundle, true);
  } else if (old === null) {
    if (!there) notebook.insertCell(indexOf(after) + 1 || notebook.cells.length, cell);
  } else if (there?.getSource() === old) {
    if (!cell) return notebook.deleteCell(index);
    if (cell.attachments) there.setAttachments(cell.attachments);
    if (cell.metadata.dsh) there.setMetadata("dsh", cell.metadata.dsh);
    there.setSource(cell.source);
  }
}

function replaceCard(cell, plan, bundle, waiting) {
  const part = ({ metadata }) => (metadata?.dsh?.plan === plan ? metadata.dsh.part : null);
  const outputs = cell.getOutputs();
  if (!outputs.some(part)) return;
  const kept = outputs
    .filter((output) => part(output) !== "results")
    .filter((output) => waiting || output.ename !== "PlanNotDone")
    .map((output) => (part(output) ? { ...output, data: bundle } : output));
  if (JSON.stringify(kept) !== JSON.stringify(outputs)) cell.setOutputs(kept);
}

// Keeps the saved outputs true, which the kernel cannot do after a page reload or a restart.
// The `conflicting` cells have another text under the plan's name.
function syncOutputs(model, notebook, conflicting) {
  const { plan, bundle, waiting } = model.get("saved");
  for (const cell of notebook.cells) {
    const ours = cell.cell_type === "code" && !conflicting.includes(cell.getId());
    if (ours) replaceCard(cell, plan, bundle, waiting);
  }
}

// A copy of the notebook, such as a clone's, holds the same static card, and may be open beside it.
// Only the tabs' captions tell which panel shows which file.
function isInAnotherNotebook(model, host) {
  const path = model.widget_manager.context.localPath;
  const pathOf = (tab) => tab.title.split("\n")[1]?.replace(/^[^:：]*[:：]\s*/, "");
  const own = [...document.querySelectorAll(".lm-TabBar-tab")].filter((tab) => pathOf(tab) === path);
  const panel = host.closest(".jp-NotebookPanel");
  return panel && own.length > 0 && own.every((tab) => tab.dataset.id !== panel.id);
}

// Draws over each static copy of this card, whenever the notebook renders one.
function cover(model) {
  const name = model.get("covers");
  if (!name) return () => {};
  page.uncover.get(name)?.(); // two cards would take the same place from each other for ever
  const hosts = document.getElementsByClassName(name);
  const covers = [];
  let focused = null;
  const mount = () => {
    const isCovered = (host) => covers.some(({ root }) => root.parentNode === host);
    const ours = [...hosts].filter((host) => isCovered(host) || !isInAnotherNotebook(model, host));
    ours.forEach((host, index) => {
      const cover = (covers[index] ??= { root: draw(model), under: [] });
      if (cover.root.parentNode === host) return;
      cover.root.replaceWith(...cover.under);
      cover.under = [...host.childNodes];
      host.replaceChildren(cover.root);
      if (cover.root.contains(focused)) focused.focus({ preventScroll: true });
    });
  };
  const noteFocus = ({ target }) => (focused = target);
  document.addEventListener("focusin", noteFocus);
  const observer = new MutationObserver(mount);
  observer.observe(document.body, { childList: true, subtree: true });
  mount();
  const uncover = () => {
    observer.disconnect();
    document.removeEventListener("focusin", noteFocus);
    covers.splice(0).forEach(({ root, under }) => root.replaceWith(...under));
  };
  page.uncover.set(name, uncover);
  return uncover;
}

export default {
  initialize({ model }) {
    const notebook = notebookOf(model);
    if (!notebook?.insertCell) return;
    const answer = () => {
      const asked = model.get("asked");
      if (asked) send(model, { asked, cells: cellsOf(notebook) });
    };
    model.on("change:asked", answer);
    answer();
    if (!model.get("in_lab")) return;
    const report = () => {
      if (Object.keys(model.get("saved")).length) send(model, { cells: cellsOf(notebook) });
    };
    let rounds = 0;
    model.on("change:saved", () => {
      rounds = 0;
      report();
    });
    model.on("msg:custom", ({ conflicting, edits }) => {
      if (!edits) return;
      edits.forEach((edit) => applyEdit(notebook, edit));
      if (conflicting) syncOutputs(model, notebook, conflicting);
      // An edit is skipped if its cell changed on the way, so ask again until none is left.
      if ((edits.length || !conflicting) && ++rounds < 5) report();
    });
    report();
    // When the kernel restarts, the static card returns, so that no button is dead.
    const uncover = cover(model);
    model.on("comm_live_update", uncover);
    return uncover;
  },
  render({ model, el }) {
    el.append(draw(model));
  },
};
