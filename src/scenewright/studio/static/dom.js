export function getElement(id) {
  return document.getElementById(id);
}

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// `message` is a string or an Error.
export function showMessage(element, message) {
  element.textContent = message instanceof Error ? message.message : message;
  element.classList.toggle("error", message instanceof Error);
}

// An alert is a manual popover, so that it appears above an open dialog.
export function setAlertVisible(id, isVisible) {
  getElement(id).togglePopover(isVisible);
}

// Wraps an event handler, and displays its errors in the element with the ID `messageId`.
export function catchErrors(handler, messageId = "message") {
  return async (event) => {
    try {
      await handler(event);
    } catch (error) {
      showMessage(getElement(messageId), error);
    }
  };
}

// Wraps a click handler, so that a double-click calls it once.
export function ignoreDoubleClick(handler) {
  return (event) => (event.detail > 1 ? undefined : handler(event));
}

// Changes only what differs, because replacing the options closes an open list. `options` are [value, text] pairs.
export function setOptions(select, options, selectedValue) {
  select.length = Math.min(select.length, options.length);
  for (const [index, [value, text]] of options.entries()) {
    const option = select.options[index] ?? select.appendChild(new Option());
    if (option.getAttribute("value") !== `${value}`) option.value = value;
    if (option.text !== text) option.text = text;
  }
  if (select.value !== `${selectedValue}`) select.value = selectedValue;
}
