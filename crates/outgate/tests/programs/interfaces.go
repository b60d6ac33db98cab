// Prints the name of each network interface.
package main

import (
	"fmt"
	"log"
	"net"
)

func main() {
	interfaces, err := net.Interfaces()
	if err != nil {
		log.Fatal(err)
	}
	for _, each := range interfaces {
		fmt.Println(each.Name)
	}
}
