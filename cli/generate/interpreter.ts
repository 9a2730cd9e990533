/** Follows the construction of an object: its initialisers, then the assignments in its constructors. */

import type { Constructor, Member } from "./declarations.ts";
import { argumentValue, Evaluator, type Frame, returnedBy, type State } from "./evaluator.ts";
import { field, identifier, nameOf, partOf, partsOf, type Syntax, valueAfterEquals } from "./grammar.ts";
import { ifKnown } from "./problems.ts";
import { identityOf, kindOf, type Type } from "./types.ts";
import { unknown, type Value } from "./values.ts";

/** A constructor with its arguments. A type that declares none has an implicit one. */
export interface Call {
  readonly constructor: Constructor | undefined;
  readonly locals: State;
}

/** Whether each object has its own copy of a member. */
export function isInstance({ modifiers }: Member): boolean {
  return !modifiers.includes("static") && !modifiers.includes("const");
}

function stateOf({ data }: Value): State {
  return data instanceof Map ? data : unknown();
}

/** A statement that is not a plain assignment makes every member that it may touch unknown. */
export class Interpreter extends Evaluator {
  /** The object that a constructor makes. */
  run(type: Type, call: Call): Value {
    const self = this.blank(type);
    this.#enter(type, call, self);
    return self;
  }

  override read(object: Value, name: string): Value {
    const { member, frame } = this.#member(object, name);
    const body = member.getter?.body;
    if (!body) return stateOf(object).get(name) ?? unknown();
    return this.evaluate(returnedBy(body) ?? unknown(), frame, this.program.resolve(member.type!, frame));
  }

  protected override blank(type: Type): Value {
    const data: State = new Map();
    for (const owner of this.program.lineageOf(type).reverse()) {
      for (const member of owner.declaration?.members.filter(isInstance) ?? []) {
        const zero = (): Value => this.zero(this.program.resolve(member.type!, { part: member.part, owner }));
        data.set(member.name, member.getter?.body ? undefined : ifKnown(zero));
      }
    }
    return { type, data };
  }

  protected override construct(type: Type, args: readonly Syntax[], frame: Frame): Value {
    return this.run(type, this.#choose(type, args, frame));
  }

  protected override assign(object: Value, name: string, value: (type: Type) => Value): void {
    const { member, frame } = this.#member(object, name);
    const given = ifKnown(() => value(this.program.resolve(member.type!, frame)));
    const body = member.setter?.body;
    if (body) this.bounded(() => this.#perform(body, { ...frame, locals: new Map([["value", given]]) }));
    else stateOf(object).set(name, given);
  }

  #member(self: Value, name: string): { member: Member; frame: Frame } {
    for (const owner of self.data instanceof Map ? this.program.lineageOf(self.type) : []) {
      const member = owner.declaration?.members.find((member) => member.name === name && isInstance(member));
      if (member) return { member, frame: { part: member.part, owner, self } };
    }
    return unknown();
  }

  /** Gives a constructor its arguments, and counts those that need no conversion. */
  #bind(owner: Type, constructor: Constructor, args: readonly Syntax[], caller: Frame): Call & { exact: number } {
    const { parameters, part } = constructor;
    const given = new Map(args.map((arg, at) => [
      partsOf(arg).length > 1 ? identifier(partsOf(arg)[0]) : parameters[at]?.name,
      argumentValue(arg),
    ]));
    const locals: State = new Map();
    let exact = parameters.length === args.length ? 0.5 : 0;
    for (const parameter of parameters) {
      const type = this.program.resolve(parameter.type, { part, owner });
      const node = given.get(parameter.name);
      given.delete(parameter.name);
      const own = node && ifKnown(() => this.evaluate(node, caller));
      if (own && identityOf(own.type) === identityOf(type)) exact++;
      if (!node) locals.set(parameter.name, this.evaluate(parameter.fallback ?? unknown(), { part, owner }, type));
      else locals.set(parameter.name, own ? this.convert(own, type) : ifKnown(() => this.evaluate(node, caller, type)));
    }
    return given.size > 0 ? unknown() : { constructor, locals, exact };
  }

  #choose(type: Type, args: readonly Syntax[], caller: Frame): Call {
    const { constructors } = type.declaration ?? unknown();
    const isImplicit = args.length === 0 &&
      (kindOf(type) === "struct"
        ? constructors.every(({ parameters }) => parameters.length > 0)
        : !constructors.length);
    if (isImplicit) return { constructor: undefined, locals: new Map() };
    const [best, next] = constructors.flatMap((each) => ifKnown(() => this.#bind(type, each, args, caller)) ?? [])
      .sort((a, b) => b.exact - a.exact);
    return !best || best.exact === next?.exact ? unknown() : best;
  }

  #enter(owner: Type, { constructor, locals }: Call, self: Value): void {
    if (!constructor && kindOf(owner) === "struct") return;
    const { members, parts } = owner.declaration!;
    const { node, part } = constructor ?? { node: undefined, part: parts[0] };
    const frame = { part, owner, locals, self };
    const isPrimary = node === part.node;
    const list = partOf(node, "base_list");
    const chain = isPrimary
      ? partOf(list, "primary_constructor_base_type") ?? list
      : partOf(node, "constructor_initializer");
    const args = partsOf(partOf(chain, "argument_list"));
    const isChained = !isPrimary && chain?.children.some(({ type }) => type === "this");
    for (const member of isChained ? [] : members) {
      if (!member.initialiser || !isInstance(member)) continue;
      // An override that has storage of its own does not see this initialiser.
      const latest = this.#member(self, member.name).member;
      if (latest !== member && !latest.getter?.body) continue;
      const scope = { part: member.part, owner, locals: isPrimary ? locals : undefined };
      const value = ifKnown(() => this.evaluate(member.initialiser!, scope, this.program.resolve(member.type!, scope)));
      stateOf(self).set(member.name, value);
    }
    const next = isChained ? owner : this.program.lineageOf(owner)[1];
    if (next?.declaration) this.bounded(() => this.#enter(next, this.#choose(next, args, frame), self));
    const body = isPrimary ? undefined : node?.childForFieldName("body");
    if (body) this.#perform(body, frame);
  }

  #perform(node: Syntax, frame: Frame): void {
    const parts = partsOf(node);
    if (["block", "arrow_expression_clause", "expression_statement"].includes(node.type)) {
      for (const [at, part] of parts.entries()) {
        // What follows a `return` may or may not run.
        if (part.descendantsOfType("return_statement").length === 0) this.#perform(part, frame);
        else return parts.slice(at).forEach((rest) => this.#forget(rest, frame));
      }
    } else if (node.type === "assignment_expression" && field(node, "operator").type === "=") {
      const [left, right] = [field(node, "left"), field(node, "right")];
      const isPairwise = left.type === "tuple_expression" && right.type === "tuple_expression";
      const [targets, sources] = [left, right].map((side) => isPairwise ? partsOf(side).map(argumentValue) : [side]);
      targets.forEach((target, at) => this.#set(target, sources[at], frame));
    } else if (node.type === "local_declaration_statement") {
      const variables = partOf(node, "variable_declaration")!;
      const declared = field(variables, "type");
      for (
        const variable of partsOf(variables).filter((part) => part.childForFieldName("name") && part.id !== declared.id)
      ) {
        const value = ifKnown(() => {
          const type = declared.text === "var" ? undefined : this.program.resolve(declared, frame);
          return this.evaluate(valueAfterEquals(variable) ?? unknown(), frame, type);
        });
        if (!value) this.#forget(variable, frame);
        frame.locals!.set(nameOf(variable), value);
      }
    } else if (!isGuard(node)) this.#forget(node, frame);
  }

  #set(target: Syntax, source: Syntax, frame: Frame): void {
    const isOwn = target.type === "member_access_expression" && ["this", "base"].includes(target.children[0].type);
    const name = identifier(isOwn ? field(target, "name") : target);
    if (!stateOf(frame.self!).has(name) || (!isOwn && frame.locals!.has(name))) {
      return this.#forget(target.parent!, frame);
    }
    if (source.descendantsOfType(["invocation_expression", "assignment_expression"]).length > 0) {
      if (!ifKnown(() => this.evaluate(source, frame))) this.#forget(source, frame);
    }
    this.assign(frame.self!, name, (type) => this.evaluate(source, frame, type));
  }

  /** Forgets each variable that some code names, or that the object's methods and accessors which it names do. */
  #forget(code: Syntax, { self, locals }: Frame): void {
    const declarations = this.program.lineageOf(self!.type).flatMap(({ declaration }) => declaration?.parts ?? [])
      .flatMap(({ node }) => partsOf(node.childForFieldName("body")))
      .filter(({ type }) => type === "method_declaration" || type === "property_declaration");
    const namesIn = (node: Syntax): string[] => node.descendantsOfType("identifier").map(identifier);
    const names = new Set(namesIn(code));
    for (const name of names) if (locals?.has(name)) locals.set(name, undefined);
    for (const name of names) {
      const reached = declarations.filter((node) => nameOf(node) === name);
      for (const other of reached.flatMap(namesIn)) names.add(other);
    }
    const givesItselfAway = code.descendantsOfType("this").some(({ parent }) =>
      parent!.type !== "member_access_expression"
    );
    const state = stateOf(self!);
    for (const name of state.keys()) if (givesItselfAway || names.has(name)) state.set(name, undefined);
  }
}

/** Whether a statement only checks the arguments, and throws. */
function isGuard(node: Syntax): boolean {
  if (node.type !== "if_statement" || node.childForFieldName("alternative")) {
    return /^Argument\w*Exception\.Throw/.test(node.text);
  }
  return /^\{?\s*throw\b/.test(field(node, "consequence").text);
}
