// The notebook widget's module. Python puts `FILES`, the page's files by name, in front of it.

/** Each view imports the scripts anew, and so has a transport and a memory of its own, as a tab would. */
async function render({ model, el }) {
  const addresses = {};
  const address = (name) => {
    const link = () => FILES[name].replace(/from "\.\/(\w+\.js)"/g, (_, other) => `from "${address(other)}"`);
    return (addresses[name] ??= URL.createObjectURL(new Blob([link()], { type: "text/javascript" })));
  };
  const { show } = await import(address("widget.js"));
  Object.values(addresses).forEach(URL.revokeObjectURL);
  return show(model, el, FILES);
}

export default { render };
