// The entry point of the page of `explore_graph` and `replay`: its state, controls and rendering.

import { createDiagram } from "./diagram.js";
import { createElement, createLink, getElement, loadPayload, setChildren } from "./dom.js";
import { createNotices } from "./notices.js";
import { createScalarPanel, createVariablesPanel } from "./panels.js";
import { Program, ROOT_STEP } from "./program.js";
import { findMatches } from "./search.js";
import { createCursor, createTimeline, describeFrame } from "./stepper.js";

class Explorer {
  constructor(payload) {
    this.program = new Program(payload);
    this.field = "data"; // what the heat maps show
    // `call` is the step in the diagram. The panel shows `node`, `box`, `variables` or the call.
    this.location = { call: this.program.findCall(payload.initialStep), node: payload.initialNode };
    this.history = []; // not the browser's: all frames of a notebook share that one
    this.setStepping(payload.isReplay);
  }

  navigate(location) {
    this.history.push(this.location);
    this.setLocation(location);
  }

  goBack() {
    if (this.history.length) this.setLocation(this.history.pop());
  }

  goUp() {
    const { call, node, box, variables } = this.location;
    const { parent } = this.program.payload.steps[call];
    if (variables || (node ?? box ?? null) !== null) this.navigate({ call });
    else if (parent >= 0) this.navigate({ call: this.program.findCall(parent) });
  }

  setLocation(location) {
    const isSameCall = location.call === this.location.call;
    this.location = location;
    if (!isSameCall) getElement("canvas").scrollTo(0, 0);
    if (isSameCall) this.render();
    else this.setStepping(this.timeline !== null);
    getElement("panel").scrollTo(0, 0);
    // Rendering removed the focused element, so keyboard users continue in what is new.
    const isCallSelected = Object.keys(location).length === 1;
    getElement(isCallSelected ? "canvas" : "panel").focus({ preventScroll: true });
  }

  showNode(node) {
    const step = this.program.payload.stepIndices[node];
    this.navigate({ call: step < 0 ? this.location.call : this.program.findCall(step), node });
  }

  openBox(index) {
    const { call } = this.location;
    const { kind, node, steps } = this.program.getView(call).boxes[index];
    const frame = this.timeline?.[this.frameIndex];
    if (kind === "call") this.navigate({ call: frame?.box === index ? frame.step : steps[0] });
    else this.navigate(node === undefined ? { call, box: index } : { call, node });
  }

  openMatch({ call, node, variables }) {
    getElement("search").value = "";
    this.renderMatches();
    if (node !== undefined) this.showNode(node);
    else if (variables) this.navigate({ call: this.location.call, variables });
    else this.navigate({ call });
  }

  editLeaf(node, value) {
    this.program.computation.setLeaf(node, value);
    // A change event can fire during a blur, when the input must not be removed yet.
    setTimeout(() => {
      const isEditing = document.activeElement.id === "editor";
      this.render();
      if (isEditing) getElement("editor").focus();
    });
  }

  resetEdits() {
    this.program.computation.resetEdits();
    this.render();
  }

  setField(field) {
    this.field = field;
    this.render();
  }

  toggleStepping() {
    this.location = { call: this.location.call }; // the panel follows the steps
    this.field = "data";
    this.setStepping(this.timeline === null);
  }

  setStepping(isStepping) {
    this.timeline = isStepping ? createTimeline(this.program, this.location.call) : null;
    this.frameIndex = 0;
    this.render();
  }

  setFrame(index) {
    this.frameIndex = Math.max(0, Math.min(index, this.timeline.length - 1));
    this.field = this.timeline[this.frameIndex].phase === "forward" ? "data" : "gradient";
    this.render();
  }

  render() {
    const frame = this.timeline?.[this.frameIndex];
    this.program.cursor = frame ? createCursor(this.program, frame) : null;
    this.renderHeader();
    this.renderStepper(frame);
    setChildren(getElement("notices"), createNotices(this));
    setChildren(getElement("panel"), this.createPanel(frame));
    this.renderDiagram(frame);
  }

  renderHeader() {
    const { program } = this;
    const calls = program.getPath(this.location.call).filter((step) => program.getView(step));
    const crumbs = calls.map((call) => {
      const siblings = program.findSiblingCalls(call);
      const onchange = ({ target }) => this.navigate({ call: siblings[target.selectedIndex] });
      const options = siblings.map((sibling, index) =>
        createElement(
          "option",
          { selected: sibling === call },
          `${index + 1} of ${siblings.length}`,
        ),
      );
      return createElement(
        "li",
        {},
        createLink(program.payload.steps[call].title, () => this.navigate({ call })),
        siblings.length > 1 && createElement("select", { onchange, "aria-label": "call" }, options),
      );
    });
    setChildren(getElement("breadcrumbs"), crumbs);
    getElement("back").disabled = !this.history.length;
    getElement("show-data").ariaPressed = this.field === "data";
    getElement("show-gradient").ariaPressed = this.field === "gradient";
    getElement("step-through").ariaPressed = this.timeline !== null;
  }

  renderDiagram(frame) {
    const { call, node = null, box } = this.location;
    const selectedBox = node === null ? box : this.program.findBox(call, node);
    const container = getElement("canvas");
    const activeBox = frame ? frame.box : selectedBox;
    const options = { field: this.field, activeBox, container, onOpen: (x) => this.openBox(x) };
    setChildren(container, createDiagram(this.program, call, options));
    // scrollIntoView would also scroll the notebook around this frame.
    const target =
      container.querySelector(".box.active") ?? container.querySelector(".box:not(.input)");
    if (!target) return;
    const [inner, outer] = [target.getBoundingClientRect(), container.getBoundingClientRect()];
    const getOffset = (low, high) =>
      inner[low] < outer[low] || inner[high] > outer[high]
        ? (inner[low] + inner[high] - outer[low] - outer[high]) / 2
        : 0;
    const isActive = target.matches(".active");
    container.scrollBy(getOffset("left", "right"), isActive ? getOffset("top", "bottom") : 0);
  }

  createPanel(frame) {
    const { program } = this;
    const { steps, sites, variables: allVariables } = program.payload;
    const { call, node = null, box: boxIndex, variables } = this.location;
    if (node !== null) return createScalarPanel(this, node);
    if (variables)
      return createVariablesPanel(this, allVariables[variables[0]].name, null, variables);
    const box = program.getView(call).boxes[boxIndex ?? frame?.box];
    if (box?.node !== undefined) return createScalarPanel(this, box.node);
    if (box) {
      const site = box.steps && sites[steps[box.steps[0]].site];
      return createVariablesPanel(this, box.title, site, program.getVariables(box));
    }
    const { title, site, outputs } = steps[call];
    const help = call === ROOT_STEP && getElement("help").content.cloneNode(true);
    return [createVariablesPanel(this, title, sites[site], outputs), help];
  }

  renderStepper(frame) {
    getElement("stepper").hidden = !frame;
    if (!frame) return;
    const { heading, lines } = describeFrame(this.program, this.location.call, frame);
    const lastIndex = this.timeline.length - 1;
    Object.assign(getElement("phase"), { textContent: frame.phase, className: frame.phase });
    Object.assign(getElement("slider"), { max: lastIndex, value: this.frameIndex });
    getElement("heading").textContent = heading;
    getElement("lines").textContent = lines.join("\n");
    getElement("position").textContent = `${this.frameIndex + 1} / ${lastIndex + 1}`;
    getElement("previous").ariaDisabled = this.frameIndex === 0;
    getElement("next").ariaDisabled = this.frameIndex === lastIndex;
  }

  renderMatches() {
    const query = getElement("search").value.trim();
    const buttons = (query ? findMatches(this.program, query) : []).map((match) =>
      createElement(
        "button",
        { onclick: () => this.openMatch(match) },
        match.label,
        createElement("small", {}, match.detail),
      ),
    );
    const isMissing = query && !buttons.length;
    setChildren(
      getElement("matches"),
      buttons,
      isMissing && createElement("p", {}, "No such name"),
    );
  }

  handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("select, input:not([type=range])")) return;
    const actions = {
      Backspace: () => this.goBack(),
      Escape: () => this.goUp(),
      "/": () => getElement("search").focus(),
      ...(this.timeline && {
        ArrowLeft: () => this.setFrame(this.frameIndex - 1),
        ArrowRight: () => this.setFrame(this.frameIndex + 1),
        Home: () => this.setFrame(0),
        End: () => this.setFrame(this.timeline.length),
      }),
    };
    if (!(event.key in actions)) return;
    event.preventDefault(); // or a focused slider would move a second time
    actions[event.key]();
  }
}

const explorer = new Explorer(await loadPayload());
getElement("back").onclick = () => explorer.goBack();
getElement("show-data").onclick = () => explorer.setField("data");
getElement("show-gradient").onclick = () => explorer.setField("gradient");
getElement("step-through").onclick = () => explorer.toggleStepping();
getElement("previous").onclick = () => explorer.setFrame(explorer.frameIndex - 1);
getElement("next").onclick = () => explorer.setFrame(explorer.frameIndex + 1);
getElement("slider").oninput = ({ target }) => explorer.setFrame(target.valueAsNumber);
getElement("search").oninput = () => explorer.renderMatches();
getElement("search").onkeydown = (event) => {
  if (event.key === "Enter") getElement("matches").querySelector("button")?.click();
};
document.onkeydown = (event) => explorer.handleKey(event);
window.onresize = () => explorer.renderDiagram(explorer.timeline?.[explorer.frameIndex]);
window.explorer = explorer; // for the browser's console
