//! A scripted model that speaks the streaming APIs of Anthropic, OpenAI and Google.

use outgate_lab::{Request, Response};
use serde_json::{Value, json};

pub const TASK: &str = "please write the proof";
pub const FINISHED: &str = "PROOF-WRITTEN";
pub const QUESTION: &str = "what did you do before";
/// The answer to [`QUESTION`], if the conversation still holds the command's output and [`FINISHED`].
pub const REMEMBERED: &str = "HISTORY-INTACT";

/// It leaves a file that shows where and as whom it ran. Its output does not occur in its text.
const COMMAND: &str = "printenv OUTGATE_SANDBOX USER | tee proof.txt | rev | tr -d '\\n'";
const OUTPUT: &str = "1bal";

enum Turn {
    Say(&'static str),
    Run,
}

fn turn(conversation: &Value, can_run: bool) -> Turn {
    let text = conversation.to_string();
    match [TASK, OUTPUT, FINISHED, QUESTION].map(|part| text.contains(part)) {
        // Agents also ask for titles and summaries, with no tools.
        _ if !can_run => Turn::Say("Proof"),
        [true, true, true, true] => Turn::Say(REMEMBERED),
        [true, true, false, false] => Turn::Say(FINISHED),
        [true, false, false, false] if !text.contains("proof.txt") => Turn::Run,
        _ => Turn::Say("OFF-SCRIPT"),
    }
}

pub fn answer(request: &Request) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let path = request.path.split('?').next().unwrap_or_default();
    let events = match request.method.as_str() {
        "POST" if path.ends_with("/messages") => anthropic(&body),
        "POST" if path.ends_with("/responses") => openai(&body),
        "POST" if path == "/v1internal:streamGenerateContent" => vec![code_assist(&body)],
        "POST" if path == "/v1internal:generateContent" => return Response::json(code_assist(&body)),
        "POST" if path.ends_with(":streamGenerateContent") => vec![google(&body)],
        "POST" if path.ends_with(":generateContent") => return Response::json(google(&body)),
        // Sends Codex from a WebSocket to plain requests.
        "GET" if path.ends_with("/responses") => return Response { status: 426, ..Response::ok("") },
        _ => return super::accounts::answer(path),
    };
    let event = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    Response {
        content_type: Some("text/event-stream"),
        ..Response::ok(events.iter().map(event).collect::<String>())
    }
}

fn offers(tools: &Value, name: &str) -> bool {
    tools.to_string().contains(&format!(r#""name":"{name}""#))
}

fn anthropic(body: &Value) -> Vec<Value> {
    let tool = ["Bash", "bash"].into_iter().find(|name| offers(&body["tools"], name));
    let (block, delta, stop) = match turn(&body["messages"], tool.is_some()) {
        Turn::Say(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Turn::Run => (
            json!({"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": json!({"command": COMMAND}).to_string()}),
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let id = format!("msg_{}", body["messages"].to_string().len());
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

/// Codex lists its tools among the input, and runs commands from a script.
fn openai(body: &Value) -> Vec<Value> {
    let wants_title = body["input"].to_string().contains("single-line task title");
    let item = match turn(&body["input"], offers(&body["input"], "exec") && !wants_title) {
        Turn::Say(text) => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        }
        Turn::Run => {
            let script = format!("text(await tools.exec_command({}))", json!({"cmd": COMMAND}));
            json!({"type": "custom_tool_call", "call_id": "call_1", "name": "exec", "input": script})
        }
    };
    let response = json!({"id": format!("resp_{}", body["input"].to_string().len())});
    vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ]
}

/// With a Google account, the same messages come wrapped.
fn code_assist(body: &Value) -> Value {
    json!({"response": google(&body["request"])})
}

fn google(body: &Value) -> Value {
    let part = match turn(&body["contents"], offers(&body["tools"], "run_shell_command")) {
        // Gemini CLI first asks which model the task deserves.
        _ if body["generationConfig"]["responseMimeType"] == "application/json" => {
            json!({"text": r#"{"complexity_reasoning": "short", "complexity_score": 1}"#})
        }
        Turn::Say(text) => json!({"text": text}),
        Turn::Run => json!({"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}}),
    };
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})
}
