# Nothing is deleted on the code host, by REST or by an MCP tool.
package outgate

code_host if input.host == "git.example.com"

# A guardrail sees requests only where the policy inspects them.
deny contains "git.example.com needs request rules" if {
	code_host
	not input.grant.inspected
}

deny contains sprintf("%s may not be deleted", [input.request.path]) if {
	code_host
	input.request.method == "DELETE"
}

deny contains sprintf("the tool %s is forbidden", [call.tool]) if {
	code_host
	some call in input.request.calls
	regex.match(`(?i)^(delete|drop)_\w+$`, call.tool)
}
